#include "pipeline_873ca803615f.cuh"

// bf16 TN 512x32x2880 bias: pipeline, block 48x16, 6 stages of 128, cluster 4
struct pipeline_b94d83b001c9_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 512, n = 32, k = 2880;
  static constexpr i64 lda = 2880, ldb = 2880, ldc = 512;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = true;
  static constexpr int rows = 48, width = 16, blocks_k = 4, depth = 128, stages = 6, shared_bytes = 105472;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1) GEMM_TUNED_CLUSTER(4)
pipeline_b94d83b001c9(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_b94d83b001c9_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
