#include "small_batch_1f7e68ae2282.cuh"

// fp8_block*bf16 TN 2112x1x7168: kernel, block 8x1, warps 4x2, fold 8, depth 4
struct small_batch_c71f8ee6a7c3_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Fp8<128, 128>;
  using Tokens = Dense;
  static constexpr int m = 2112, n = 1, k = 7168;
  static constexpr i64 lda = 7168, ldb = 7168, ldc = 2112;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 8, tiles = 2, warps_m = 4, warps_k = 2, blocks_k = 1, depth = 4;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
small_batch_c71f8ee6a7c3(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const float* w_scales, const float* x_scales) {
  SmallBatch<small_batch_c71f8ee6a7c3_constants>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
