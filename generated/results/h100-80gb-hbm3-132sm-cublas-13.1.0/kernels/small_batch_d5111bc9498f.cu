#include "small_batch_4f76caceaa96.cuh"

// bf16 TN 512x1x2880 bias: kernel, block 3x1, warps 1x12, fold 8, depth 1
struct small_batch_d5111bc9498f_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 512, n = 1, k = 2880;
  static constexpr i64 lda = 2880, ldb = 2880, ldc = 512;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = true;
  static constexpr int fold = 8, tiles = 3, warps_m = 1, warps_k = 12, blocks_k = 1, depth = 1;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1)
small_batch_d5111bc9498f(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  SmallBatch<small_batch_d5111bc9498f_constants>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
