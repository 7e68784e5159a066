#include "expert_tiles_69ea0f9d2775.cuh"

// int4_g128*bf16 TN 14336x16x4096 swiglu top 2 of 8: up: 32 rows, warps 1x2, fold 1, depth 1
struct expert_tiles_0db430ce12bf_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Swiglu;
  using Weights = Int4<128, false>;
  using Tokens = Gathered;
  static constexpr int m = 14336, n = 4, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 7168;
  static constexpr bool out_in = true, ragged = true, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 1, tiles = 4, warps_m = 1, warps_k = 2, blocks_k = 1, depth = 1;
  static constexpr int experts = 8, top_k = 2, tile_blocks = 448;
  static constexpr i64 stored_weights = 29360128, stored_scales = 458752;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(64, 1)
expert_tiles_0db430ce12bf(const Tile* tiles, const int* sources, const u16* x, u16* y, const u8* w,
    const u16* bias, const u16* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_0db430ce12bf_constants, SmallBatch>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
