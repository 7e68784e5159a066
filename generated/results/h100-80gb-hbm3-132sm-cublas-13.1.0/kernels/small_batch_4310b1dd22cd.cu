#include "small_batch_4f76caceaa96.cuh"

// bf16 TN 128x32x2048: kernel, block 8x32, warps 1x3, fold 1, depth 3, cluster 8
struct small_batch_4310b1dd22cd_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 128, n = 32, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 128;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 1, tiles = 1, warps_m = 1, warps_k = 3, blocks_k = 8, depth = 3;
};
GEMM_TUNED_KERNEL void __launch_bounds__(96, 1) GEMM_TUNED_CLUSTER(8)
small_batch_4310b1dd22cd(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  SmallBatch<small_batch_4310b1dd22cd_constants>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
