#include "expert_pairs_cf6ca1e0e78b.cuh"

// bf16 TN 1536x1x2048 swiglu top 8 of 128: up: 2 rows, warps 1x2, fold 8, depth 2
struct expert_pairs_42051d0ab66a_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Swiglu;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 1536, n = 1, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 768;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 8, tiles = 2, warps_m = 1, warps_k = 2, blocks_k = 1, depth = 2;
  static constexpr int experts = 128, top_k = 8, tile_blocks = 768;
  static constexpr i64 stored_weights = 3145728, stored_scales = 0;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(64, 1)
expert_pairs_42051d0ab66a(const int* ids, int tokens, const u16* x, u16* inner, const u16* w,
    const u16* bias, const float* scales, const u8* zero_points) {
  PairsUp<expert_pairs_42051d0ab66a_constants>::run(ids, tokens, x, inner, w, bias, scales, zero_points);
}
