#include "pipeline_7e341eeaec25.cuh"

// int4_g128*bf16 TN 6144x64x4096: pipeline, block 104x64, 4 stages of 256, cluster 2
struct pipeline_0542f8d43bf0_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Int4<128, false>;
  using Tokens = Dense;
  static constexpr int m = 6144, n = 64, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 6144;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 104, width = 64, blocks_k = 2, depth = 256, stages = 4, shared_bytes = 218112;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1) GEMM_TUNED_CLUSTER(2)
pipeline_0542f8d43bf0(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const u16* w_scales, const float* x_scales) {
  Pipeline<pipeline_0542f8d43bf0_constants, GroupedOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
