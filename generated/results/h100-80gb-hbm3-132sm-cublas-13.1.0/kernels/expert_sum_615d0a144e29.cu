#include "expert_sum_2411a5976ae0.cuh"

// bf16 TN 1536x4096x2048 swiglu top 8 of 128: add up each token's experts
struct expert_sum_615d0a144e29_constants {
  using In = Bf16;
  using Out = Bf16;
  static constexpr int top_k = 8, packs = 256, threads = 128;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(128, 1)
expert_sum_615d0a144e29(const Pack* products, const int* places, const float* weights, Pack* y, int tokens) {
  ExpertSum<expert_sum_615d0a144e29_constants>::run(products, places, weights, y, tokens);
}
