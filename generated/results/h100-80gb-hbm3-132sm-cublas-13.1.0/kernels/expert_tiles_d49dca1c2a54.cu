#include "expert_tiles_4659a73022de.cuh"

// fp8_block*bf16 TN 1536x256x2048 swiglu top 8 of 128: up: pipeline, 256 rows, 5 stages of 128
struct expert_tiles_d49dca1c2a54_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Swiglu;
  using Weights = Fp8<128, 128>;
  using Tokens = Gathered;
  static constexpr int m = 1536, n = 32, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 768;
  static constexpr bool out_in = true, ragged = true, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 256, width = 32, blocks_k = 1, depth = 128, stages = 5, shared_bytes = 211968;
  static constexpr int experts = 128, top_k = 8, tile_blocks = 6;
  static constexpr i64 stored_weights = 3145728, stored_scales = 192;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(640, 1)
expert_tiles_d49dca1c2a54(const Tile* tiles, const int* sources, const u16* x, u16* y, const u8* w,
    const u16* bias, const float* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_d49dca1c2a54_constants, Pipeline, ScaledOutIn>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
