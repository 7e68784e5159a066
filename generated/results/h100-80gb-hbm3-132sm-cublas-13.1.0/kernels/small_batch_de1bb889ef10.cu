#include "small_batch_4f76caceaa96.cuh"

// bf16 TN 4096x2x4096 residual: kernel, block 8x2, warps 1x4, fold 8, depth 2
struct small_batch_de1bb889ef10_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 4096, n = 2, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 4096;
  static constexpr bool out_in = true, ragged = true, overlap = false;
  static constexpr bool accumulate = true, bias = false;
  static constexpr int fold = 8, tiles = 8, warps_m = 1, warps_k = 4, blocks_k = 1, depth = 2;
};
GEMM_TUNED_KERNEL void __launch_bounds__(128, 1)
small_batch_de1bb889ef10(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  SmallBatch<small_batch_de1bb889ef10_constants>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
