#include "expert_tiles_dbfb22c738cc.cuh"

// int4_g128*bf16 TN 1536x256x2048 swiglu top 8 of 128: down: pipeline, 256 rows, 3 stages of 256
struct expert_tiles_b5fb938806b7_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Int4<128, false>;
  using Tokens = Dense;
  static constexpr int m = 2048, n = 32, k = 768;
  static constexpr i64 lda = 768, ldb = 768, ldc = 2048;
  static constexpr bool out_in = true, ragged = true, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 256, width = 32, blocks_k = 1, depth = 256, stages = 3, shared_bytes = 148480;
  static constexpr int experts = 128, top_k = 8, tile_blocks = 8;
  static constexpr i64 stored_weights = 786432, stored_scales = 12288;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(640, 1)
expert_tiles_b5fb938806b7(const Tile* tiles, const int* sources, const u16* x, u16* y, const u8* w,
    const u16* bias, const u16* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_b5fb938806b7_constants, Pipeline, GroupedOutIn>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
