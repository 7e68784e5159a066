#include "small_batch_4f76caceaa96.cuh"

// bf16 TN 256x16x7168: kernel, block 24x16, warps 1x7, fold 1, depth 3, cluster 8
struct small_batch_dedff5b03be8_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 256, n = 16, k = 7168;
  static constexpr i64 lda = 7168, ldb = 7168, ldc = 256;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 1, tiles = 3, warps_m = 1, warps_k = 7, blocks_k = 8, depth = 3;
};
GEMM_TUNED_KERNEL void __launch_bounds__(224, 1) GEMM_TUNED_CLUSTER(8)
small_batch_dedff5b03be8(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  SmallBatch<small_batch_dedff5b03be8_constants>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
