#include "pipeline_873ca803615f.cuh"

// bf16 TN 128256x16x4096: pipeline, block 64x16, 5 stages of 128, cluster 2
struct pipeline_84e58104235a_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 128256, n = 16, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 128256;
  static constexpr bool out_in = true, ragged = true, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 64, width = 16, blocks_k = 2, depth = 128, stages = 5, shared_bytes = 107520;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1) GEMM_TUNED_CLUSTER(2)
pipeline_84e58104235a(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_84e58104235a_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
