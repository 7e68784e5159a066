#include "pipeline_873ca803615f.cuh"

// bf16 TN 7168x64x8192: pipeline, block 64x64, 3 stages of 128, cluster 2
struct pipeline_d4be0f29c84b_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 7168, n = 64, k = 8192;
  static constexpr i64 lda = 8192, ldb = 8192, ldc = 7168;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 64, width = 64, blocks_k = 2, depth = 128, stages = 3, shared_bytes = 115712;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1) GEMM_TUNED_CLUSTER(2)
pipeline_d4be0f29c84b(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_d4be0f29c84b_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
