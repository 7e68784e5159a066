#include "expert_tiles_42665987072c.cuh"

// bf16 TN 1536x4096x2048 swiglu top 8 of 128: down: pipeline, 160 rows, 5 stages of 64
struct expert_tiles_12489dd50d9f_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 2048, n = 192, k = 768;
  static constexpr i64 lda = 768, ldb = 768, ldc = 2048;
  static constexpr bool out_in = true, ragged = true, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 160, width = 192, blocks_k = 1, depth = 64, stages = 5, shared_bytes = 226304;
  static constexpr int experts = 128, top_k = 8, tile_blocks = 13;
  static constexpr i64 stored_weights = 1572864, stored_scales = 0;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(512, 1)
expert_tiles_12489dd50d9f(const Tile* tiles, const int* sources, const u16* x, u16* y, const u16* w,
    const u16* bias, const float* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_12489dd50d9f_constants, Pipeline, OutIn>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
