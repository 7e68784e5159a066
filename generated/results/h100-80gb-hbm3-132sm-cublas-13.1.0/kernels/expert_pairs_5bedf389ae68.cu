#include "expert_pairs_ca2bb0f37a3d.cuh"

// fp8_block*bf16 TN 14336x1x4096 swiglu top 2 of 8: down: 2 rows, warps 1x1, fold 8, depth 3
struct expert_pairs_5bedf389ae68_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Fp8<128, 128>;
  using Tokens = Dense;
  static constexpr int m = 4096, n = 1, k = 7168;
  static constexpr i64 lda = 7168, ldb = 7168, ldc = 4096;
  static constexpr bool out_in = true, ragged = false, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 8, tiles = 2, warps_m = 1, warps_k = 1, blocks_k = 1, depth = 3;
  static constexpr int experts = 8, top_k = 2, tile_blocks = 2048;
  static constexpr i64 stored_weights = 29360128, stored_scales = 1792;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(64, 1)
expert_pairs_5bedf389ae68(const int* ids, const float* weights, int tokens, const u16* inner, u16* y,
    const u8* w, const u16* bias, const float* scales, const u8* zero_points) {
  PairsDown<expert_pairs_5bedf389ae68_constants>::run(ids, weights, tokens, inner, y, w, bias, scales, zero_points);
}
