#include "expert_tiles_69ea0f9d2775.cuh"

// int4_g128*bf16 TN 1536x16x2048 swiglu top 8 of 128: down: 64 rows, warps 1x2, fold 1, depth 1
struct expert_tiles_dce42b02fe46_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Int4<128, false>;
  using Tokens = Dense;
  static constexpr int m = 2048, n = 4, k = 768;
  static constexpr i64 lda = 768, ldb = 768, ldc = 2048;
  static constexpr bool out_in = true, ragged = true, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 1, tiles = 8, warps_m = 1, warps_k = 2, blocks_k = 1, depth = 1;
  static constexpr int experts = 128, top_k = 8, tile_blocks = 32;
  static constexpr i64 stored_weights = 786432, stored_scales = 12288;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(64, 1)
expert_tiles_dce42b02fe46(const Tile* tiles, const int* sources, const u16* x, u16* y, const u8* w,
    const u16* bias, const u16* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_dce42b02fe46_constants, SmallBatch>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
