#include "pipeline_873ca803615f.cuh"

// bf16 TN 2048x16x8192: pipeline, block 40x16, 6 stages of 128, cluster 4
struct pipeline_30054231a0cd_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 2048, n = 16, k = 8192;
  static constexpr i64 lda = 8192, ldb = 8192, ldc = 2048;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 40, width = 16, blocks_k = 4, depth = 128, stages = 6, shared_bytes = 105472;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1) GEMM_TUNED_CLUSTER(4)
pipeline_30054231a0cd(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_30054231a0cd_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
