#include "small_batch_4f76caceaa96.cuh"

// bf16 TN 8192x1x1024: kernel, block 5x1, warps 1x2, fold 8, depth 2
struct small_batch_5fb7b98d1b2f_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 8192, n = 1, k = 1024;
  static constexpr i64 lda = 1024, ldb = 1024, ldc = 8192;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 8, tiles = 5, warps_m = 1, warps_k = 2, blocks_k = 1, depth = 2;
};
GEMM_TUNED_KERNEL void __launch_bounds__(64, 1)
small_batch_5fb7b98d1b2f(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  SmallBatch<small_batch_5fb7b98d1b2f_constants>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
