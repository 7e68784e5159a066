#include "pipeline_7e341eeaec25.cuh"

// int4_g128_zp*bf16 TN 2048x16x2048: pipeline, block 160x16, 1 stages of 256, cluster 8
struct pipeline_2e05ec49697f_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Int4<128, true>;
  using Tokens = Dense;
  static constexpr int m = 2048, n = 16, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 2048;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 160, width = 16, blocks_k = 8, depth = 256, stages = 1, shared_bytes = 70656;
};
GEMM_TUNED_KERNEL void __launch_bounds__(512, 1) GEMM_TUNED_CLUSTER(8)
pipeline_2e05ec49697f(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const u16* w_scales, const float* x_scales,
    const u8* zero_points) {
  Pipeline<pipeline_2e05ec49697f_constants, GroupedOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales, zero_points);
}
