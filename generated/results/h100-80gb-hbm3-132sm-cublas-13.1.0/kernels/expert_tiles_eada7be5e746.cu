#include "expert_tiles_69ea0f9d2775.cuh"

// int4_g128*bf16 TN 1536x64x2048 swiglu top 8 of 128: up: 128 rows, warps 2x2, fold 1, depth 1
struct expert_tiles_eada7be5e746_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Swiglu;
  using Weights = Int4<128, false>;
  using Tokens = Gathered;
  static constexpr int m = 1536, n = 8, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 768;
  static constexpr bool out_in = true, ragged = true, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 1, tiles = 8, warps_m = 2, warps_k = 2, blocks_k = 1, depth = 1;
  static constexpr int experts = 128, top_k = 8, tile_blocks = 12;
  static constexpr i64 stored_weights = 1572864, stored_scales = 24576;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(128, 1)
expert_tiles_eada7be5e746(const Tile* tiles, const int* sources, const u16* x, u16* y, const u8* w,
    const u16* bias, const u16* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_eada7be5e746_constants, SmallBatch>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
