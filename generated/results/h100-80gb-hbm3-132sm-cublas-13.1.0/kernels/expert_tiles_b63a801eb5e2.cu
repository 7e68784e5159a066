#include "expert_tiles_dbfb22c738cc.cuh"

// int4_g128*bf16 TN 1536x64x2048 swiglu top 8 of 128: up: pipeline, 128 rows, 4 stages of 256
struct expert_tiles_b63a801eb5e2_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Swiglu;
  using Weights = Int4<128, false>;
  using Tokens = Gathered;
  static constexpr int m = 1536, n = 16, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 768;
  static constexpr bool out_in = true, ragged = true, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 128, width = 16, blocks_k = 1, depth = 256, stages = 4, shared_bytes = 99328;
  static constexpr int experts = 128, top_k = 8, tile_blocks = 12;
  static constexpr i64 stored_weights = 1572864, stored_scales = 24576;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1)
expert_tiles_b63a801eb5e2(const Tile* tiles, const int* sources, const u16* x, u16* y, const u8* w,
    const u16* bias, const u16* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_b63a801eb5e2_constants, Pipeline, GroupedOutIn>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
