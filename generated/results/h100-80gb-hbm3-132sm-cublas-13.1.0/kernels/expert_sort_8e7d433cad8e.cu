#include "expert_sort_bef35a3b440d.cuh"

// int4_g128*bf16 TN 1536x16x2048 swiglu top 8 of 128: sort the pairs into tiles
struct expert_sort_8e7d433cad8e_constants {
  using In = Bf16;
  using Out = Bf16;
  static constexpr int experts = 128, top_k = 8, threads = 128;
  static constexpr int width = 4, tiles = 128;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(128, 1)
expert_sort_8e7d433cad8e(const int* ids, Tile* tiles, int* sources, int* places, int tokens) {
  ExpertSort<expert_sort_8e7d433cad8e_constants>::run(ids, tiles, sources, places, tokens);
}
