#include "pipeline_873ca803615f.cuh"

// bf16 TN 768x16x3072: pipeline, block 56x16, 3 stages of 128, cluster 8
struct pipeline_76b0c6abf42f_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 768, n = 16, k = 3072;
  static constexpr i64 lda = 3072, ldb = 3072, ldc = 768;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 56, width = 16, blocks_k = 8, depth = 128, stages = 3, shared_bytes = 78848;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1) GEMM_TUNED_CLUSTER(8)
pipeline_76b0c6abf42f(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_76b0c6abf42f_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
