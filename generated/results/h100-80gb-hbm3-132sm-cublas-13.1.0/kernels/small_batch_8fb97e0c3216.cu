#include "small_batch_1f7e68ae2282.cuh"

// fp8_channel*bf16 TN 8192x1x2048: kernel, block 2x1, warps 1x2, fold 8, depth 2
struct small_batch_8fb97e0c3216_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Fp8<1, 0>;
  using Tokens = Dense;
  static constexpr int m = 8192, n = 1, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 8192;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 8, tiles = 2, warps_m = 1, warps_k = 2, blocks_k = 1, depth = 2;
};
GEMM_TUNED_KERNEL void __launch_bounds__(64, 1)
small_batch_8fb97e0c3216(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const float* w_scales, const float* x_scales) {
  SmallBatch<small_batch_8fb97e0c3216_constants>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
