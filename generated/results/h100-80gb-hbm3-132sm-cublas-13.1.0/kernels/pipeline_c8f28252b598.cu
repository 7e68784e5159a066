#include "pipeline_2ebbe292c446.cuh"

// mxfp4*bf16 TN 5760x32x2880 bias_clamped_swiglu: pipeline, block 192x32, 4 stages of 128, cluster 4
struct pipeline_c8f28252b598_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = ClampedSwiglu;
  using Weights = Mxfp4;
  using Tokens = Dense;
  static constexpr int m = 5760, n = 32, k = 2880;
  static constexpr i64 lda = 2880, ldb = 2880, ldc = 2880;
  static constexpr bool out_in = true, ragged = true, overlap = false;
  static constexpr bool accumulate = false, bias = true;
  static constexpr int rows = 192, width = 32, blocks_k = 4, depth = 128, stages = 4, shared_bytes = 107520;
};
GEMM_TUNED_KERNEL void __launch_bounds__(512, 1) GEMM_TUNED_CLUSTER(4)
pipeline_c8f28252b598(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const u8* w_scales, const float* x_scales) {
  Pipeline<pipeline_c8f28252b598_constants, GroupedOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
