#include "pipeline_2ebbe292c446.cuh"

// mxfp4*bf16 TN 5760x256x2880 bias_clamped_swiglu: pipeline, block 176x128, 3 stages of 128, cluster 2
struct pipeline_6da16c28c42e_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = ClampedSwiglu;
  using Weights = Mxfp4;
  using Tokens = Dense;
  static constexpr int m = 5760, n = 256, k = 2880;
  static constexpr i64 lda = 2880, ldb = 2880, ldc = 2880;
  static constexpr bool out_in = true, ragged = true, overlap = false;
  static constexpr bool accumulate = false, bias = true;
  static constexpr int rows = 176, width = 128, blocks_k = 2, depth = 128, stages = 3, shared_bytes = 223232;
};
GEMM_TUNED_KERNEL void __launch_bounds__(512, 1) GEMM_TUNED_CLUSTER(2)
pipeline_6da16c28c42e(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const u8* w_scales, const float* x_scales) {
  Pipeline<pipeline_6da16c28c42e_constants, GroupedOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
