#include "small_batch_52f38d1c0200.cuh"

// int4_g128*bf16 TN 28672x1x4096: kernel, block 8x1, warps 1x8, fold 4, depth 1
struct small_batch_7e697c7c9265_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Int4<128, false>;
  using Tokens = Dense;
  static constexpr int m = 28672, n = 1, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 28672;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 4, tiles = 4, warps_m = 1, warps_k = 8, blocks_k = 1, depth = 1;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
small_batch_7e697c7c9265(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const u16* w_scales, const float* x_scales) {
  SmallBatch<small_batch_7e697c7c9265_constants>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
