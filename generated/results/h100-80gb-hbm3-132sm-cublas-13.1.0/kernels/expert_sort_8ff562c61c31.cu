#include "expert_sort_bef35a3b440d.cuh"

// mxfp4*bf16 TN 5760x32x2880 bias_clamped_swiglu top 4 of 32: sort the pairs into tiles
struct expert_sort_8ff562c61c31_constants {
  using In = Bf16;
  using Out = Bf16;
  static constexpr int experts = 32, top_k = 4, threads = 128;
  static constexpr int width = 8, tiles = 44;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(128, 1)
expert_sort_8ff562c61c31(const int* ids, Tile* tiles, int* sources, int* places, int tokens) {
  ExpertSort<expert_sort_8ff562c61c31_constants>::run(ids, tiles, sources, places, tokens);
}
