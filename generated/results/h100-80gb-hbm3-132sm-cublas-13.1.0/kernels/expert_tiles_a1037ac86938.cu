#include "expert_tiles_42665987072c.cuh"

// bf16 TN 14336x16x4096 swiglu top 2 of 8: up: pipeline, 112 rows, 3 stages of 128
struct expert_tiles_a1037ac86938_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Swiglu;
  using Weights = Dense;
  using Tokens = Gathered;
  static constexpr int m = 14336, n = 8, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 7168;
  static constexpr bool out_in = true, ragged = true, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 112, width = 8, blocks_k = 1, depth = 128, stages = 3, shared_bytes = 93184;
  static constexpr int experts = 8, top_k = 2, tile_blocks = 128;
  static constexpr i64 stored_weights = 58720256, stored_scales = 0;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1)
expert_tiles_a1037ac86938(const Tile* tiles, const int* sources, const u16* x, u16* y, const u16* w,
    const u16* bias, const float* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_a1037ac86938_constants, Pipeline, OutIn>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
