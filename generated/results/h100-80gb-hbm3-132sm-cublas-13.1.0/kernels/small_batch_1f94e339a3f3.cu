#include "small_batch_1f7e68ae2282.cuh"

// fp8_channel*bf16 TN 4096x16x14336: kernel, block 64x16, warps 2x8, fold 1, depth 1, cluster 2
struct small_batch_1f94e339a3f3_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Fp8<1, 0>;
  using Tokens = Dense;
  static constexpr int m = 4096, n = 16, k = 14336;
  static constexpr i64 lda = 14336, ldb = 14336, ldc = 4096;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 1, tiles = 4, warps_m = 2, warps_k = 8, blocks_k = 2, depth = 1;
};
GEMM_TUNED_KERNEL void __launch_bounds__(512, 1) GEMM_TUNED_CLUSTER(2)
small_batch_1f94e339a3f3(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const float* w_scales, const float* x_scales) {
  SmallBatch<small_batch_1f94e339a3f3_constants>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
