#include "small_batch_52f38d1c0200.cuh"

// int4_g128*bf16 TN 6144x1x4096: kernel, block 4x1, warps 1x4, fold 4, depth 2
struct small_batch_1e38f4ff4716_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Int4<128, false>;
  using Tokens = Dense;
  static constexpr int m = 6144, n = 1, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 6144;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 4, tiles = 2, warps_m = 1, warps_k = 4, blocks_k = 1, depth = 2;
};
GEMM_TUNED_KERNEL void __launch_bounds__(128, 1)
small_batch_1e38f4ff4716(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const u16* w_scales, const float* x_scales) {
  SmallBatch<small_batch_1e38f4ff4716_constants>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
