#include "expert_pairs_2d41f711ac53.cuh"

// int4_g128*bf16 TN 14336x1x4096 swiglu top 2 of 8: down: 8 rows, warps 1x4, fold 2, depth 1
struct expert_pairs_64644d632e9c_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Int4<128, false>;
  using Tokens = Dense;
  static constexpr int m = 4096, n = 1, k = 7168;
  static constexpr i64 lda = 7168, ldb = 7168, ldc = 4096;
  static constexpr bool out_in = true, ragged = false, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 2, tiles = 2, warps_m = 1, warps_k = 4, blocks_k = 1, depth = 1;
  static constexpr int experts = 8, top_k = 2, tile_blocks = 512;
  static constexpr i64 stored_weights = 14680064, stored_scales = 229376;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
expert_pairs_64644d632e9c(const int* ids, const float* weights, int tokens, const u16* inner, u16* y,
    const u8* w, const u16* bias, const u16* scales, const u8* zero_points) {
  PairsDown<expert_pairs_64644d632e9c_constants>::run(ids, weights, tokens, inner, y, w, bias, scales, zero_points);
}
