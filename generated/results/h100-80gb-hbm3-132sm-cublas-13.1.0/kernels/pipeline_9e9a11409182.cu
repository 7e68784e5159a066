#include "pipeline_873ca803615f.cuh"

// bf16 TN 6144x16x4096: pipeline, block 96x16, 7 stages of 128, cluster 2
struct pipeline_9e9a11409182_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 6144, n = 16, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 6144;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 96, width = 16, blocks_k = 2, depth = 128, stages = 7, shared_bytes = 207872;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1) GEMM_TUNED_CLUSTER(2)
pipeline_9e9a11409182(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_9e9a11409182_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
