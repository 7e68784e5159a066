#include "expert_tiles_42665987072c.cuh"

// bf16 TN 14336x4096x4096 swiglu top 2 of 8: down: pipeline, 160 rows, 5 stages of 64
struct expert_tiles_4b0f03dba359_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 4096, n = 192, k = 7168;
  static constexpr i64 lda = 7168, ldb = 7168, ldc = 4096;
  static constexpr bool out_in = true, ragged = true, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 160, width = 192, blocks_k = 1, depth = 64, stages = 5, shared_bytes = 226304;
  static constexpr int experts = 8, top_k = 2, tile_blocks = 26;
  static constexpr i64 stored_weights = 29360128, stored_scales = 0;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(512, 1)
expert_tiles_4b0f03dba359(const Tile* tiles, const int* sources, const u16* x, u16* y, const u16* w,
    const u16* bias, const float* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_4b0f03dba359_constants, Pipeline, OutIn>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
