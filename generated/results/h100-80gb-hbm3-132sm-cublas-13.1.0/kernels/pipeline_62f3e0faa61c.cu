#include "pipeline_873ca803615f.cuh"

// bf16 TN 2048x64x8192: pipeline, block 96x64, 5 stages of 128, cluster 4
struct pipeline_62f3e0faa61c_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 2048, n = 64, k = 8192;
  static constexpr i64 lda = 8192, ldb = 8192, ldc = 2048;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 96, width = 64, blocks_k = 4, depth = 128, stages = 5, shared_bytes = 230400;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1) GEMM_TUNED_CLUSTER(4)
pipeline_62f3e0faa61c(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_62f3e0faa61c_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
