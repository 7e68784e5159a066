#include "small_batch_4f76caceaa96.cuh"

// bf16 TN 256x16x7168: kernel, block 4x16, warps 1x14, fold 2, depth 4, cluster 2
struct small_batch_4b652a9b6f63_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 256, n = 16, k = 7168;
  static constexpr i64 lda = 7168, ldb = 7168, ldc = 256;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 2, tiles = 1, warps_m = 1, warps_k = 14, blocks_k = 2, depth = 4;
};
GEMM_TUNED_KERNEL void __launch_bounds__(448, 1) GEMM_TUNED_CLUSTER(2)
small_batch_4b652a9b6f63(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  SmallBatch<small_batch_4b652a9b6f63_constants>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
