#include "expert_pairs_2d41f711ac53.cuh"

// mxfp4*bf16 TN 5760x1x2880 bias_clamped_swiglu top 4 of 32: up: 16 rows, warps 1x3, fold 4, depth 1
struct expert_pairs_1e21b36f0dbe_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = ClampedSwiglu;
  using Weights = Mxfp4;
  using Tokens = Dense;
  static constexpr int m = 5760, n = 1, k = 2880;
  static constexpr i64 lda = 2880, ldb = 2880, ldc = 2880;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = true;
  static constexpr int fold = 4, tiles = 8, warps_m = 1, warps_k = 3, blocks_k = 1, depth = 1;
  static constexpr int experts = 32, top_k = 4, tile_blocks = 360;
  static constexpr i64 stored_weights = 8294400, stored_scales = 518400;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(96, 1)
expert_pairs_1e21b36f0dbe(const int* ids, int tokens, const u16* x, u16* inner, const u8* w,
    const u16* bias, const u8* scales, const u8* zero_points) {
  PairsUp<expert_pairs_1e21b36f0dbe_constants>::run(ids, tokens, x, inner, w, bias, scales, zero_points);
}
