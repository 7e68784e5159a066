#include "expert_sum_2411a5976ae0.cuh"

// mxfp4*bf16 TN 5760x32x2880 bias_clamped_swiglu top 4 of 32: add up each token's experts
struct expert_sum_ea19ba2d204a_constants {
  using In = Bf16;
  using Out = Bf16;
  static constexpr int top_k = 4, packs = 360, threads = 128;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(128, 1)
expert_sum_ea19ba2d204a(const Pack* products, const int* places, const float* weights, Pack* y, int tokens) {
  ExpertSum<expert_sum_ea19ba2d204a_constants>::run(products, places, weights, y, tokens);
}
