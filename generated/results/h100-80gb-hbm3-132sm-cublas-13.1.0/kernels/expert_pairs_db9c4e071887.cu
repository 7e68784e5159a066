#include "expert_pairs_ca2bb0f37a3d.cuh"

// fp8_block*bf16 TN 1536x1x2048 swiglu top 8 of 128: down: 2 rows, warps 1x1, fold 4, depth 3
struct expert_pairs_db9c4e071887_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Fp8<128, 128>;
  using Tokens = Dense;
  static constexpr int m = 2048, n = 1, k = 768;
  static constexpr i64 lda = 768, ldb = 768, ldc = 2048;
  static constexpr bool out_in = true, ragged = false, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 4, tiles = 1, warps_m = 1, warps_k = 1, blocks_k = 1, depth = 3;
  static constexpr int experts = 128, top_k = 8, tile_blocks = 1024;
  static constexpr i64 stored_weights = 1572864, stored_scales = 96;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
expert_pairs_db9c4e071887(const int* ids, const float* weights, int tokens, const u16* inner, u16* y,
    const u8* w, const u16* bias, const float* scales, const u8* zero_points) {
  PairsDown<expert_pairs_db9c4e071887_constants>::run(ids, weights, tokens, inner, y, w, bias, scales, zero_points);
}
