#include "expert_tiles_dbfb22c738cc.cuh"

// mxfp4*bf16 TN 5760x32x2880 bias_clamped_swiglu top 4 of 32: down: pipeline, 240 rows, 3 stages of 512
struct expert_tiles_46f0a1497112_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Mxfp4;
  using Tokens = Dense;
  static constexpr int m = 2880, n = 8, k = 2880;
  static constexpr i64 lda = 2880, ldb = 2880, ldc = 2880;
  static constexpr bool out_in = true, ragged = true, overlap = true;
  static constexpr bool accumulate = false, bias = true;
  static constexpr int rows = 240, width = 8, blocks_k = 1, depth = 512, stages = 3, shared_bytes = 209920;
  static constexpr int experts = 32, top_k = 4, tile_blocks = 12;
  static constexpr i64 stored_weights = 4147200, stored_scales = 259200;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(640, 1)
expert_tiles_46f0a1497112(const Tile* tiles, const int* sources, const u16* x, u16* y, const u8* w,
    const u16* bias, const u8* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_46f0a1497112_constants, Pipeline, GroupedOutIn>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
