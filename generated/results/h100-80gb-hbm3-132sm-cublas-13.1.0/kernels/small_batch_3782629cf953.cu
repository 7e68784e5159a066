#include "small_batch_1f7e68ae2282.cuh"

// fp8_block*bf16 TN 4096x1x14336: kernel, block 4x1, warps 2x1, fold 8, depth 3
struct small_batch_3782629cf953_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Fp8<128, 128>;
  using Tokens = Dense;
  static constexpr int m = 4096, n = 1, k = 14336;
  static constexpr i64 lda = 14336, ldb = 14336, ldc = 4096;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 8, tiles = 2, warps_m = 2, warps_k = 1, blocks_k = 1, depth = 3;
};
GEMM_TUNED_KERNEL void __launch_bounds__(64, 1)
small_batch_3782629cf953(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const float* w_scales, const float* x_scales) {
  SmallBatch<small_batch_3782629cf953_constants>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
