#include "expert_tiles_e839061432e0.cuh"

// bf16 TN 1536x32x2048 swiglu top 8 of 128: up: 10 rows, warps 1x1, fold 4, depth 2
struct expert_tiles_f32837f26b76_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Swiglu;
  using Weights = Dense;
  using Tokens = Gathered;
  static constexpr int m = 1536, n = 8, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 768;
  static constexpr bool out_in = true, ragged = true, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 4, tiles = 5, warps_m = 1, warps_k = 1, blocks_k = 1, depth = 2;
  static constexpr int experts = 128, top_k = 8, tile_blocks = 154;
  static constexpr i64 stored_weights = 3145728, stored_scales = 0;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(32, 1)
expert_tiles_f32837f26b76(const Tile* tiles, const int* sources, const u16* x, u16* y, const u16* w,
    const u16* bias, const float* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_f32837f26b76_constants, SmallBatch>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
