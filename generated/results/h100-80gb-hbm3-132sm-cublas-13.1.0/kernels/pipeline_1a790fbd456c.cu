#include "pipeline_873ca803615f.cuh"

// bf16 TN 512x32x2880 bias: pipeline, block 80x16, 6 stages of 64, cluster 8
struct pipeline_1a790fbd456c_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 512, n = 32, k = 2880;
  static constexpr i64 lda = 2880, ldb = 2880, ldc = 512;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = true;
  static constexpr int rows = 80, width = 16, blocks_k = 8, depth = 64, stages = 6, shared_bytes = 95232;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1) GEMM_TUNED_CLUSTER(8)
pipeline_1a790fbd456c(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_1a790fbd456c_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
