#include "expert_tiles_42665987072c.cuh"

// bf16 TN 1536x64x2048 swiglu top 8 of 128: down: pipeline, 104 rows, 3 stages of 128
struct expert_tiles_3c19e276e870_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 2048, n = 16, k = 768;
  static constexpr i64 lda = 768, ldb = 768, ldc = 2048;
  static constexpr bool out_in = true, ragged = true, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 104, width = 16, blocks_k = 1, depth = 128, stages = 3, shared_bytes = 99328;
  static constexpr int experts = 128, top_k = 8, tile_blocks = 20;
  static constexpr i64 stored_weights = 1572864, stored_scales = 0;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1)
expert_tiles_3c19e276e870(const Tile* tiles, const int* sources, const u16* x, u16* y, const u16* w,
    const u16* bias, const float* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_3c19e276e870_constants, Pipeline, OutIn>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
