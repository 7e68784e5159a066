#include "small_batch_4f76caceaa96.cuh"

// bf16 TN 32x32x2880 bias: kernel, block 8x32, warps 1x12, fold 1, depth 1, cluster 8
struct small_batch_2663ddf97e86_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 32, n = 32, k = 2880;
  static constexpr i64 lda = 2880, ldb = 2880, ldc = 32;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = true;
  static constexpr int fold = 1, tiles = 1, warps_m = 1, warps_k = 12, blocks_k = 8, depth = 1;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1) GEMM_TUNED_CLUSTER(8)
small_batch_2663ddf97e86(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  SmallBatch<small_batch_2663ddf97e86_constants>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
