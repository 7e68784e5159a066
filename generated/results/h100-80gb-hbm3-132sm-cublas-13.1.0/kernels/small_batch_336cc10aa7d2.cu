#include "small_batch_4f76caceaa96.cuh"

// bf16 TN 768x1x3072: kernel, block 2x1, warps 1x12, fold 8, depth 1
struct small_batch_336cc10aa7d2_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 768, n = 1, k = 3072;
  static constexpr i64 lda = 3072, ldb = 3072, ldc = 768;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 8, tiles = 2, warps_m = 1, warps_k = 12, blocks_k = 1, depth = 1;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1)
small_batch_336cc10aa7d2(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  SmallBatch<small_batch_336cc10aa7d2_constants>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
