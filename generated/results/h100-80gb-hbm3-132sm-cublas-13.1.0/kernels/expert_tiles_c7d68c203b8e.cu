#include "expert_tiles_42665987072c.cuh"

// bf16 TN 1536x32x2048 swiglu top 8 of 128: up: pipeline, 256 rows, 3 stages of 128
struct expert_tiles_c7d68c203b8e_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Swiglu;
  using Weights = Dense;
  using Tokens = Gathered;
  static constexpr int m = 1536, n = 8, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 768;
  static constexpr bool out_in = true, ragged = true, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 256, width = 8, blocks_k = 1, depth = 128, stages = 3, shared_bytes = 203776;
  static constexpr int experts = 128, top_k = 8, tile_blocks = 6;
  static constexpr i64 stored_weights = 3145728, stored_scales = 0;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(640, 1)
expert_tiles_c7d68c203b8e(const Tile* tiles, const int* sources, const u16* x, u16* y, const u16* w,
    const u16* bias, const float* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_c7d68c203b8e_constants, Pipeline, OutIn>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
