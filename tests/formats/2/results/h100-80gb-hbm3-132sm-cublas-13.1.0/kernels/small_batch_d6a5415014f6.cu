#include "small_batch_4f76caceaa96.cuh"

// bf16 TN 50257x16x768: kernel, block 20x16, warps 1x4, fold 2, depth 1
struct small_batch_d6a5415014f6_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 50257, n = 16, k = 768;
  static constexpr i64 lda = 768, ldb = 768, ldc = 50257;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 2, tiles = 5, warps_m = 1, warps_k = 4, blocks_k = 1, depth = 1;
};
GEMM_TUNED_KERNEL void __launch_bounds__(128, 1)
small_batch_d6a5415014f6(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  SmallBatch<small_batch_d6a5415014f6_constants>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
