#include "expert_tiles_42665987072c.cuh"

// bf16 TN 14336x4096x4096 swiglu top 2 of 8: up: pipeline, 192 rows, 4 stages of 64
struct expert_tiles_01b2bff12376_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Swiglu;
  using Weights = Dense;
  using Tokens = Gathered;
  static constexpr int m = 14336, n = 192, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 7168;
  static constexpr bool out_in = true, ragged = true, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 192, width = 192, blocks_k = 1, depth = 64, stages = 4, shared_bytes = 197632;
  static constexpr int experts = 8, top_k = 2, tile_blocks = 75;
  static constexpr i64 stored_weights = 58720256, stored_scales = 0;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(512, 1)
expert_tiles_01b2bff12376(const Tile* tiles, const int* sources, const u16* x, u16* y, const u16* w,
    const u16* bias, const float* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_01b2bff12376_constants, Pipeline, OutIn>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
