#include "expert_tiles_42665987072c.cuh"

// bf16 TN 1536x1024x2048 swiglu top 8 of 128: down: pipeline, 256 rows, 5 stages of 64
struct expert_tiles_c3ce5871761f_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 2048, n = 96, k = 768;
  static constexpr i64 lda = 768, ldb = 768, ldc = 2048;
  static constexpr bool out_in = true, ragged = true, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 256, width = 96, blocks_k = 1, depth = 64, stages = 5, shared_bytes = 226304;
  static constexpr int experts = 128, top_k = 8, tile_blocks = 8;
  static constexpr i64 stored_weights = 1572864, stored_scales = 0;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(640, 1)
expert_tiles_c3ce5871761f(const Tile* tiles, const int* sources, const u16* x, u16* y, const u16* w,
    const u16* bias, const float* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_c3ce5871761f_constants, Pipeline, OutIn>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
