#include "expert_sort_bef35a3b440d.cuh"

// bf16 TN 14336x16x4096 swiglu top 2 of 8: sort the pairs into tiles
struct expert_sort_b6eeda67479a_constants {
  using In = Bf16;
  using Out = Bf16;
  static constexpr int experts = 8, top_k = 2, threads = 128;
  static constexpr int width = 8, tiles = 11;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(128, 1)
expert_sort_b6eeda67479a(const int* ids, Tile* tiles, int* sources, int* places, int tokens) {
  ExpertSort<expert_sort_b6eeda67479a_constants>::run(ids, tiles, sources, places, tokens);
}
