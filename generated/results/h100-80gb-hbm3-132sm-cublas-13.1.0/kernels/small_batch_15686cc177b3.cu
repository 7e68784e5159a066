#include "small_batch_4f76caceaa96.cuh"

// bf16 TN 3072x1x768: kernel, block 3x1, warps 1x3, fold 8, depth 1
struct small_batch_15686cc177b3_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 3072, n = 1, k = 768;
  static constexpr i64 lda = 768, ldb = 768, ldc = 3072;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 8, tiles = 3, warps_m = 1, warps_k = 3, blocks_k = 1, depth = 1;
};
GEMM_TUNED_KERNEL void __launch_bounds__(96, 1)
small_batch_15686cc177b3(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  SmallBatch<small_batch_15686cc177b3_constants>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
