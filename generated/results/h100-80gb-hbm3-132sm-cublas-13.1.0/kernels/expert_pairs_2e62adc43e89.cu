#include "expert_pairs_2d41f711ac53.cuh"

// int4_g128*bf16 TN 1536x1x2048 swiglu top 8 of 128: down: 8 rows, warps 1x1, fold 2, depth 2
struct expert_pairs_2e62adc43e89_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Int4<128, false>;
  using Tokens = Dense;
  static constexpr int m = 2048, n = 1, k = 768;
  static constexpr i64 lda = 768, ldb = 768, ldc = 2048;
  static constexpr bool out_in = true, ragged = false, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 2, tiles = 2, warps_m = 1, warps_k = 1, blocks_k = 1, depth = 2;
  static constexpr int experts = 128, top_k = 8, tile_blocks = 256;
  static constexpr i64 stored_weights = 786432, stored_scales = 12288;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
expert_pairs_2e62adc43e89(const int* ids, const float* weights, int tokens, const u16* inner, u16* y,
    const u8* w, const u16* bias, const u16* scales, const u8* zero_points) {
  PairsDown<expert_pairs_2e62adc43e89_constants>::run(ids, weights, tokens, inner, y, w, bias, scales, zero_points);
}
