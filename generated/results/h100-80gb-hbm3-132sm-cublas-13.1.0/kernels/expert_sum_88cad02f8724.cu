#include "expert_sum_2411a5976ae0.cuh"

// int4_g128*bf16 TN 14336x64x4096 swiglu top 2 of 8: add up each token's experts
struct expert_sum_88cad02f8724_constants {
  using In = Bf16;
  using Out = Bf16;
  static constexpr int top_k = 2, packs = 512, threads = 128;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(128, 1)
expert_sum_88cad02f8724(const Pack* products, const int* places, const float* weights, Pack* y, int tokens) {
  ExpertSum<expert_sum_88cad02f8724_constants>::run(products, places, weights, y, tokens);
}
