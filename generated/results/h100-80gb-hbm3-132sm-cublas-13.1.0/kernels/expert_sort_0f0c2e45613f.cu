#include "expert_sort_bef35a3b440d.cuh"

// bf16 TN 1536x64x2048 swiglu top 8 of 128: sort the pairs into tiles
struct expert_sort_0f0c2e45613f_constants {
  using In = Bf16;
  using Out = Bf16;
  static constexpr int experts = 128, top_k = 8, threads = 512;
  static constexpr int width = 16, tiles = 152;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(512, 1)
expert_sort_0f0c2e45613f(const int* ids, Tile* tiles, int* sources, int* places, int tokens) {
  ExpertSort<expert_sort_0f0c2e45613f_constants>::run(ids, tiles, sources, places, tokens);
}
