#include "expert_pairs_2d41f711ac53.cuh"

// int4_g128*bf16 TN 1536x1x2048 swiglu top 8 of 128: up: 32 rows, warps 2x2, fold 4, depth 2
struct expert_pairs_42aa0c3c4a40_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Swiglu;
  using Weights = Int4<128, false>;
  using Tokens = Dense;
  static constexpr int m = 1536, n = 1, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 768;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 4, tiles = 8, warps_m = 2, warps_k = 2, blocks_k = 1, depth = 2;
  static constexpr int experts = 128, top_k = 8, tile_blocks = 48;
  static constexpr i64 stored_weights = 1572864, stored_scales = 24576;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(128, 1)
expert_pairs_42aa0c3c4a40(const int* ids, int tokens, const u16* x, u16* inner, const u8* w,
    const u16* bias, const u16* scales, const u8* zero_points) {
  PairsUp<expert_pairs_42aa0c3c4a40_constants>::run(ids, tokens, x, inner, w, bias, scales, zero_points);
}
