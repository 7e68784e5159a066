#include "small_batch_52f38d1c0200.cuh"

// int4_g128_zp*bf16 TN 2112x1x7168: kernel, block 8x1, warps 1x7, fold 2, depth 3
struct small_batch_ea1d0f87ff04_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Int4<128, true>;
  using Tokens = Dense;
  static constexpr int m = 2112, n = 1, k = 7168;
  static constexpr i64 lda = 7168, ldb = 7168, ldc = 2112;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 2, tiles = 2, warps_m = 1, warps_k = 7, blocks_k = 1, depth = 3;
};
GEMM_TUNED_KERNEL void __launch_bounds__(224, 1)
small_batch_ea1d0f87ff04(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const u16* w_scales, const float* x_scales,
    const u8* zero_points) {
  SmallBatch<small_batch_ea1d0f87ff04_constants>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales, zero_points);
}
