#include "expert_sort_bef35a3b440d.cuh"

// bf16 TN 1536x4096x2048 swiglu top 8 of 128: sort the pairs into tiles
struct expert_sort_77acf6ef496b_constants {
  using In = Bf16;
  using Out = Bf16;
  static constexpr int experts = 128, top_k = 8, threads = 1024;
  static constexpr int width = 192, tiles = 298;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(1024, 1)
expert_sort_77acf6ef496b(const int* ids, Tile* tiles, int* sources, int* places, int tokens) {
  ExpertSort<expert_sort_77acf6ef496b_constants>::run(ids, tiles, sources, places, tokens);
}
