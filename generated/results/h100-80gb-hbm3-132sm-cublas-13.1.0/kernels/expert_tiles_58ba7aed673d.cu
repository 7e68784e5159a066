#include "expert_tiles_42665987072c.cuh"

// bf16 TN 1536x16x2048 swiglu top 8 of 128: down: pipeline, 192 rows, 4 stages of 128
struct expert_tiles_58ba7aed673d_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 2048, n = 8, k = 768;
  static constexpr i64 lda = 768, ldb = 768, ldc = 2048;
  static constexpr bool out_in = true, ragged = true, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 192, width = 8, blocks_k = 1, depth = 128, stages = 4, shared_bytes = 205824;
  static constexpr int experts = 128, top_k = 8, tile_blocks = 11;
  static constexpr i64 stored_weights = 1572864, stored_scales = 0;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(512, 1)
expert_tiles_58ba7aed673d(const Tile* tiles, const int* sources, const u16* x, u16* y, const u16* w,
    const u16* bias, const float* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_58ba7aed673d_constants, Pipeline, OutIn>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
