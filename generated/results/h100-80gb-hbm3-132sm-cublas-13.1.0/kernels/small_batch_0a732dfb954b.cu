#include "small_batch_4f76caceaa96.cuh"

// bf16 TN 3072x16x2048: kernel, block 12x16, warps 1x6, fold 2, depth 3
struct small_batch_0a732dfb954b_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 3072, n = 16, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 3072;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 2, tiles = 3, warps_m = 1, warps_k = 6, blocks_k = 1, depth = 3;
};
GEMM_TUNED_KERNEL void __launch_bounds__(192, 1)
small_batch_0a732dfb954b(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  SmallBatch<small_batch_0a732dfb954b_constants>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
