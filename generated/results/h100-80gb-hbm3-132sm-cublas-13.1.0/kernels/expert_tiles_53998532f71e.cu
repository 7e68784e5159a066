#include "expert_tiles_69ea0f9d2775.cuh"

// int4_g128*bf16 TN 1536x16x2048 swiglu top 8 of 128: up: 48 rows, warps 2x1, fold 2, depth 1
struct expert_tiles_53998532f71e_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Swiglu;
  using Weights = Int4<128, false>;
  using Tokens = Gathered;
  static constexpr int m = 1536, n = 4, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 768;
  static constexpr bool out_in = true, ragged = true, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 2, tiles = 6, warps_m = 2, warps_k = 1, blocks_k = 1, depth = 1;
  static constexpr int experts = 128, top_k = 8, tile_blocks = 32;
  static constexpr i64 stored_weights = 1572864, stored_scales = 24576;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(64, 1)
expert_tiles_53998532f71e(const Tile* tiles, const int* sources, const u16* x, u16* y, const u8* w,
    const u16* bias, const u16* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_53998532f71e_constants, SmallBatch>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
