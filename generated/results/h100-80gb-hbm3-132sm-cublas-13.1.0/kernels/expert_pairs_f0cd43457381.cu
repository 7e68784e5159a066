#include "expert_pairs_cf6ca1e0e78b.cuh"

// bf16 TN 14336x1x4096 swiglu top 2 of 8: down: 4 rows, warps 1x2, fold 4, depth 4
struct expert_pairs_f0cd43457381_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 4096, n = 1, k = 7168;
  static constexpr i64 lda = 7168, ldb = 7168, ldc = 4096;
  static constexpr bool out_in = true, ragged = false, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 4, tiles = 2, warps_m = 1, warps_k = 2, blocks_k = 1, depth = 4;
  static constexpr int experts = 8, top_k = 2, tile_blocks = 1024;
  static constexpr i64 stored_weights = 29360128, stored_scales = 0;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(128, 1)
expert_pairs_f0cd43457381(const int* ids, const float* weights, int tokens, const u16* inner, u16* y,
    const u16* w, const u16* bias, const float* scales, const u8* zero_points) {
  PairsDown<expert_pairs_f0cd43457381_constants>::run(ids, weights, tokens, inner, y, w, bias, scales, zero_points);
}
