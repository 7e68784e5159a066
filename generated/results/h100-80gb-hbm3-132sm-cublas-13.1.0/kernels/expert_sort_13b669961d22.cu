#include "expert_sort_bef35a3b440d.cuh"

// fp8_block*bf16 TN 14336x256x4096 swiglu top 2 of 8: sort the pairs into tiles
struct expert_sort_13b669961d22_constants {
  using In = Bf16;
  using Out = Bf16;
  static constexpr int experts = 8, top_k = 2, threads = 512;
  static constexpr int width = 96, tiles = 13;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(512, 1)
expert_sort_13b669961d22(const int* ids, Tile* tiles, int* sources, int* places, int tokens) {
  ExpertSort<expert_sort_13b669961d22_constants>::run(ids, tiles, sources, places, tokens);
}
