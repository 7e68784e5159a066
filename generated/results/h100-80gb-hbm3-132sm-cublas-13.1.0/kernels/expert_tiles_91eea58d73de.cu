#include "expert_tiles_dbfb22c738cc.cuh"

// int4_g128*bf16 TN 14336x256x4096 swiglu top 2 of 8: up: pipeline, 128 rows, 3 stages of 256
struct expert_tiles_91eea58d73de_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Swiglu;
  using Weights = Int4<128, false>;
  using Tokens = Gathered;
  static constexpr int m = 14336, n = 96, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 7168;
  static constexpr bool out_in = true, ragged = true, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 128, width = 96, blocks_k = 1, depth = 256, stages = 3, shared_bytes = 197632;
  static constexpr int experts = 8, top_k = 2, tile_blocks = 112;
  static constexpr i64 stored_weights = 29360128, stored_scales = 458752;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1)
expert_tiles_91eea58d73de(const Tile* tiles, const int* sources, const u16* x, u16* y, const u8* w,
    const u16* bias, const u16* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_91eea58d73de_constants, Pipeline, GroupedOutIn>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
