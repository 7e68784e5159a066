#include "expert_sum_2411a5976ae0.cuh"

// bf16 TN 14336x16x4096 swiglu top 2 of 8: add up each token's experts
struct expert_sum_dc63d66e2b26_constants {
  using In = Bf16;
  using Out = Bf16;
  static constexpr int top_k = 2, packs = 512, threads = 128;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(128, 1)
expert_sum_dc63d66e2b26(const Pack* products, const int* places, const float* weights, Pack* y, int tokens) {
  ExpertSum<expert_sum_dc63d66e2b26_constants>::run(products, places, weights, y, tokens);
}
