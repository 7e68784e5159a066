#include "expert_pairs_2d41f711ac53.cuh"

// int4_g128*bf16 TN 14336x1x4096 swiglu top 2 of 8: up: 8 rows, warps 1x4, fold 8, depth 1
struct expert_pairs_cce71eed1a75_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Swiglu;
  using Weights = Int4<128, false>;
  using Tokens = Dense;
  static constexpr int m = 14336, n = 1, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 7168;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 8, tiles = 8, warps_m = 1, warps_k = 4, blocks_k = 1, depth = 1;
  static constexpr int experts = 8, top_k = 2, tile_blocks = 1792;
  static constexpr i64 stored_weights = 29360128, stored_scales = 458752;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(128, 1)
expert_pairs_cce71eed1a75(const int* ids, int tokens, const u16* x, u16* inner, const u8* w,
    const u16* bias, const u16* scales, const u8* zero_points) {
  PairsUp<expert_pairs_cce71eed1a75_constants>::run(ids, tokens, x, inner, w, bias, scales, zero_points);
}
