#include "small_batch_4ef5e626c837.cuh"

// mxfp4*bf16 TN 5760x4x2880 bias_clamped_swiglu: kernel, block 48x4, warps 1x12, fold 1, depth 2
struct small_batch_77cc6fdb7a88_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = ClampedSwiglu;
  using Weights = Mxfp4;
  using Tokens = Dense;
  static constexpr int m = 5760, n = 4, k = 2880;
  static constexpr i64 lda = 2880, ldb = 2880, ldc = 2880;
  static constexpr bool out_in = true, ragged = true, overlap = false;
  static constexpr bool accumulate = false, bias = true;
  static constexpr int fold = 1, tiles = 6, warps_m = 1, warps_k = 12, blocks_k = 1, depth = 2;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1)
small_batch_77cc6fdb7a88(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const u8* w_scales, const float* x_scales) {
  SmallBatch<small_batch_77cc6fdb7a88_constants>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
