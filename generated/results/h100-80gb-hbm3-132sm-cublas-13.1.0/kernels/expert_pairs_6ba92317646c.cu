#include "expert_pairs_ca2bb0f37a3d.cuh"

// fp8_block*bf16 TN 14336x1x4096 swiglu top 2 of 8: up: 2 rows, warps 1x1, fold 8, depth 2
struct expert_pairs_6ba92317646c_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Swiglu;
  using Weights = Fp8<128, 128>;
  using Tokens = Dense;
  static constexpr int m = 14336, n = 1, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 7168;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 8, tiles = 2, warps_m = 1, warps_k = 1, blocks_k = 1, depth = 2;
  static constexpr int experts = 8, top_k = 2, tile_blocks = 7168;
  static constexpr i64 stored_weights = 58720256, stored_scales = 3584;
  static constexpr bool chained = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(32, 1)
expert_pairs_6ba92317646c(const int* ids, int tokens, const u16* x, u16* inner, const u8* w,
    const u16* bias, const float* scales, const u8* zero_points) {
  PairsUp<expert_pairs_6ba92317646c_constants>::run(ids, tokens, x, inner, w, bias, scales, zero_points);
}
