#include "pipeline_2ebbe292c446.cuh"

// mxfp4*bf16 TN 5760x2048x2880 bias_clamped_swiglu: pipeline, block 192x160, 4 stages of 128
struct pipeline_38e724641744_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = ClampedSwiglu;
  using Weights = Mxfp4;
  using Tokens = Dense;
  static constexpr int m = 5760, n = 2048, k = 2880;
  static constexpr i64 lda = 2880, ldb = 2880, ldc = 2880;
  static constexpr bool out_in = true, ragged = true, overlap = false;
  static constexpr bool accumulate = false, bias = true;
  static constexpr int rows = 192, width = 160, blocks_k = 1, depth = 128, stages = 4, shared_bytes = 214016;
};
GEMM_TUNED_KERNEL void __launch_bounds__(512, 1)
pipeline_38e724641744(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const u8* w_scales, const float* x_scales) {
  Pipeline<pipeline_38e724641744_constants, GroupedOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
