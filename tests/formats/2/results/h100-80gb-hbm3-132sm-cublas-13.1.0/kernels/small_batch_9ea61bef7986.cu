#include "small_batch_4f76caceaa96.cuh"

// bf16 TN 128256x8x4096: kernel, block 8x8, warps 1x1, fold 4, depth 2
struct small_batch_9ea61bef7986_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 128256, n = 8, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 128256;
  static constexpr bool out_in = true, ragged = true, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 4, tiles = 4, warps_m = 1, warps_k = 1, blocks_k = 1, depth = 2;
};
GEMM_TUNED_KERNEL void __launch_bounds__(32, 1)
small_batch_9ea61bef7986(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  SmallBatch<small_batch_9ea61bef7986_constants>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
