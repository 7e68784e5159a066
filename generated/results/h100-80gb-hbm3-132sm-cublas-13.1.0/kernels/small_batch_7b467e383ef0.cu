#include "small_batch_4f76caceaa96.cuh"

// bf16 TN 2048x1x2048: kernel, block 4x1, warps 2x4, fold 8, depth 2
struct small_batch_7b467e383ef0_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 2048, n = 1, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 2048;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 8, tiles = 2, warps_m = 2, warps_k = 4, blocks_k = 1, depth = 2;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
small_batch_7b467e383ef0(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  SmallBatch<small_batch_7b467e383ef0_constants>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
