#include "expert_tiles_69ea0f9d2775.cuh"

// mxfp4*bf16 TN 5760x32x2880 bias_clamped_swiglu top 4 of 32: up: 48 rows, warps 1x1, fold 1, depth 2
struct expert_tiles_5380d68d4610_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = ClampedSwiglu;
  using Weights = Mxfp4;
  using Tokens = Gathered;
  static constexpr int m = 5760, n = 8, k = 2880;
  static constexpr i64 lda = 2880, ldb = 2880, ldc = 2880;
  static constexpr bool out_in = true, ragged = true, overlap = false;
  static constexpr bool accumulate = false, bias = true;
  static constexpr int fold = 1, tiles = 6, warps_m = 1, warps_k = 1, blocks_k = 1, depth = 2;
  static constexpr int experts = 32, top_k = 4, tile_blocks = 120;
  static constexpr i64 stored_weights = 8294400, stored_scales = 518400;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(32, 1)
expert_tiles_5380d68d4610(const Tile* tiles, const int* sources, const u16* x, u16* y, const u8* w,
    const u16* bias, const u8* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_5380d68d4610_constants, SmallBatch>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
