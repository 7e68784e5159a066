#include "small_batch_1f7e68ae2282.cuh"

// fp8_block*bf16 TN 4096x16x4096: kernel, block 48x16, warps 2x2, fold 1, depth 1, cluster 8
struct small_batch_afd5df9f3154_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Fp8<128, 128>;
  using Tokens = Dense;
  static constexpr int m = 4096, n = 16, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 4096;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 1, tiles = 3, warps_m = 2, warps_k = 2, blocks_k = 8, depth = 1;
};
GEMM_TUNED_KERNEL void __launch_bounds__(128, 1) GEMM_TUNED_CLUSTER(8)
small_batch_afd5df9f3154(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const float* w_scales, const float* x_scales) {
  SmallBatch<small_batch_afd5df9f3154_constants>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
