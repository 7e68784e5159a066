#include "expert_tiles_e839061432e0.cuh"

// bf16 TN 14336x16x4096 swiglu top 2 of 8: up: 14 rows, warps 1x1, fold 4, depth 2
struct expert_tiles_bdeaee74b4ce_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Swiglu;
  using Weights = Dense;
  using Tokens = Gathered;
  static constexpr int m = 14336, n = 8, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 7168;
  static constexpr bool out_in = true, ragged = true, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 4, tiles = 7, warps_m = 1, warps_k = 1, blocks_k = 1, depth = 2;
  static constexpr int experts = 8, top_k = 2, tile_blocks = 1024;
  static constexpr i64 stored_weights = 58720256, stored_scales = 0;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(32, 1)
expert_tiles_bdeaee74b4ce(const Tile* tiles, const int* sources, const u16* x, u16* y, const u16* w,
    const u16* bias, const float* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_bdeaee74b4ce_constants, SmallBatch>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
