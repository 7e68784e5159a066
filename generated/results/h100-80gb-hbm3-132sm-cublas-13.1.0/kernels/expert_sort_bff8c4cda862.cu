#include "expert_sort_bef35a3b440d.cuh"

// fp8_block*bf16 TN 1536x16x2048 swiglu top 8 of 128: sort the pairs into tiles
struct expert_sort_bff8c4cda862_constants {
  using In = Bf16;
  using Out = Bf16;
  static constexpr int experts = 128, top_k = 8, threads = 128;
  static constexpr int width = 8, tiles = 128;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(128, 1)
expert_sort_bff8c4cda862(const int* ids, Tile* tiles, int* sources, int* places, int tokens) {
  ExpertSort<expert_sort_bff8c4cda862_constants>::run(ids, tiles, sources, places, tokens);
}
