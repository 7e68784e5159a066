#include "pipeline_873ca803615f.cuh"

// bf16 TN 3072x64x2048: pipeline, block 48x64, 7 stages of 128, cluster 2
struct pipeline_1e579e6fe24e_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 3072, n = 64, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 3072;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 48, width = 64, blocks_k = 2, depth = 128, stages = 7, shared_bytes = 214016;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1) GEMM_TUNED_CLUSTER(2)
pipeline_1e579e6fe24e(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_1e579e6fe24e_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
