#include "expert_tiles_42665987072c.cuh"

// bf16 TN 14336x256x4096 swiglu top 2 of 8: down: pipeline, 64 rows, 5 stages of 64
struct expert_tiles_6e7951ad2455_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 4096, n = 96, k = 7168;
  static constexpr i64 lda = 7168, ldb = 7168, ldc = 4096;
  static constexpr bool out_in = true, ragged = true, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 64, width = 96, blocks_k = 1, depth = 64, stages = 5, shared_bytes = 103424;
  static constexpr int experts = 8, top_k = 2, tile_blocks = 64;
  static constexpr i64 stored_weights = 29360128, stored_scales = 0;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
expert_tiles_6e7951ad2455(const Tile* tiles, const int* sources, const u16* x, u16* y, const u16* w,
    const u16* bias, const float* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_6e7951ad2455_constants, Pipeline, OutIn>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
