#include "expert_sort_bef35a3b440d.cuh"

// bf16 TN 1536x32x2048 swiglu top 8 of 128: sort the pairs into tiles
struct expert_sort_4e72eba60c62_constants {
  using In = Bf16;
  using Out = Bf16;
  static constexpr int experts = 128, top_k = 8, threads = 256;
  static constexpr int width = 8, tiles = 144;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
expert_sort_4e72eba60c62(const int* ids, Tile* tiles, int* sources, int* places, int tokens) {
  ExpertSort<expert_sort_4e72eba60c62_constants>::run(ids, tiles, sources, places, tokens);
}
