#include "expert_tiles_4659a73022de.cuh"

// fp8_block*bf16 TN 14336x64x4096 swiglu top 2 of 8: up: pipeline, 184 rows, 3 stages of 256
struct expert_tiles_3227fe58f717_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Swiglu;
  using Weights = Fp8<128, 128>;
  using Tokens = Gathered;
  static constexpr int m = 14336, n = 24, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 7168;
  static constexpr bool out_in = true, ragged = true, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 184, width = 24, blocks_k = 1, depth = 256, stages = 3, shared_bytes = 190464;
  static constexpr int experts = 8, top_k = 2, tile_blocks = 78;
  static constexpr i64 stored_weights = 58720256, stored_scales = 3584;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(512, 1)
expert_tiles_3227fe58f717(const Tile* tiles, const int* sources, const u16* x, u16* y, const u8* w,
    const u16* bias, const float* scales, const u8* zero_points) {
  ExpertTiles<expert_tiles_3227fe58f717_constants, Pipeline, ScaledOutIn>::run(tiles, sources, x, y, w, bias, scales, zero_points);
}
