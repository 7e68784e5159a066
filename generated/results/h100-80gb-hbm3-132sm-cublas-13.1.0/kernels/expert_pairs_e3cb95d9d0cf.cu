#include "expert_pairs_2d41f711ac53.cuh"

// mxfp4*bf16 TN 5760x1x2880 bias_clamped_swiglu top 4 of 32: down: 24 rows, warps 1x4, fold 2, depth 1
struct expert_pairs_e3cb95d9d0cf_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Mxfp4;
  using Tokens = Dense;
  static constexpr int m = 2880, n = 1, k = 2880;
  static constexpr i64 lda = 2880, ldb = 2880, ldc = 2880;
  static constexpr bool out_in = true, ragged = false, overlap = true;
  static constexpr bool accumulate = false, bias = true;
  static constexpr int fold = 2, tiles = 6, warps_m = 1, warps_k = 4, blocks_k = 1, depth = 1;
  static constexpr int experts = 32, top_k = 4, tile_blocks = 120;
  static constexpr i64 stored_weights = 4147200, stored_scales = 259200;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(512, 1)
expert_pairs_e3cb95d9d0cf(const int* ids, const float* weights, int tokens, const u16* inner, u16* y,
    const u8* w, const u16* bias, const u8* scales, const u8* zero_points) {
  PairsDown<expert_pairs_e3cb95d9d0cf_constants>::run(ids, weights, tokens, inner, y, w, bias, scales, zero_points);
}
