#include "expert_tiles_42665987072c.cuh"

// bf16 TN 14336x16x4096 swiglu top 2 of 8: down: pipeline, 256 rows, 3 stages of 128
struct expert_tiles_8dfc555696c8_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 4096, n = 8, k = 7168;
  static constexpr i64 lda = 7168, ldb = 7168, ldc = 4096;
  static constexpr bool out_in = true, ragged = true, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 256, width = 8, blocks_k = 1, depth = 128, stages = 3, shared_bytes = 203776;
  static constexpr int experts = 8, top_k = 2, tile_blocks = 16;
  static constexpr i64 stored_weights = 29360128, stored_scales = 0;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(640, 1)
expert_tiles_8dfc555696c8(const Tile* tiles, const int* sources, const u16* x, u16* y, const u16* w,
    const u16* bias, const float* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_8dfc555696c8_constants, Pipeline, OutIn>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
