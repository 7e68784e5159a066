#include "expert_tiles_dbfb22c738cc.cuh"

// int4_g128*bf16 TN 14336x16x4096 swiglu top 2 of 8: down: pipeline, 128 rows, 5 stages of 256
struct expert_tiles_06504295357c_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Int4<128, false>;
  using Tokens = Dense;
  static constexpr int m = 4096, n = 8, k = 7168;
  static constexpr i64 lda = 7168, ldb = 7168, ldc = 4096;
  static constexpr bool out_in = true, ragged = true, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 128, width = 8, blocks_k = 1, depth = 256, stages = 5, shared_bytes = 103424;
  static constexpr int experts = 8, top_k = 2, tile_blocks = 32;
  static constexpr i64 stored_weights = 14680064, stored_scales = 229376;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1)
expert_tiles_06504295357c(const Tile* tiles, const int* sources, const u16* x, u16* y, const u8* w,
    const u16* bias, const u16* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_06504295357c_constants, Pipeline, GroupedOutIn>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
