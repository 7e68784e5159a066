#include "expert_pairs_cf6ca1e0e78b.cuh"

// bf16 TN 14336x1x4096 swiglu top 2 of 8: up: 6 rows, warps 1x2, fold 8, depth 2
struct expert_pairs_ec0e6e0e56a6_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Swiglu;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 14336, n = 1, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 7168;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 8, tiles = 6, warps_m = 1, warps_k = 2, blocks_k = 1, depth = 2;
  static constexpr int experts = 8, top_k = 2, tile_blocks = 2390;
  static constexpr i64 stored_weights = 58720256, stored_scales = 0;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(64, 1)
expert_pairs_ec0e6e0e56a6(const int* ids, int tokens, const u16* x, u16* inner, const u16* w,
    const u16* bias, const float* scales, const u8* zero_points) {
  PairsUp<expert_pairs_ec0e6e0e56a6_constants>::run(ids, tokens, x, inner, w, bias, scales, zero_points);
}
