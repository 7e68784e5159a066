#include "small_batch_5ecb8246112d.cuh"

// fp8_block*bf16 TN 2112x1x7168: kernel, block 4x1, warps 1x4, fold 4, depth 3
struct small_batch_09e11f1571d8_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Fp8<128, 128>;
  using Tokens = Dense;
  static constexpr int m = 2112, n = 1, k = 7168;
  static constexpr i64 lda = 7168, ldb = 7168, ldc = 2112;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 4, tiles = 2, warps_m = 1, warps_k = 4, blocks_k = 1, depth = 3;
};
GEMM_TUNED_KERNEL void __launch_bounds__(128, 1)
small_batch_09e11f1571d8(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const float* w_scales, const float* x_scales) {
  SmallBatch<small_batch_09e11f1571d8_constants>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
