#include "expert_sort_bef35a3b440d.cuh"

// int4_g128*bf16 TN 1536x256x2048 swiglu top 8 of 128: sort the pairs into tiles
struct expert_sort_01b5c0984321_constants {
  using In = Bf16;
  using Out = Bf16;
  static constexpr int experts = 128, top_k = 8, threads = 1024;
  static constexpr int width = 24, tiles = 208;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(1024, 1)
expert_sort_01b5c0984321(const int* ids, Tile* tiles, int* sources, int* places, int tokens) {
  ExpertSort<expert_sort_01b5c0984321_constants>::run(ids, tiles, sources, places, tokens);
}
