#include "pipeline_873ca803615f.cuh"

// bf16 TN 512x64x2048: pipeline, block 40x32, 4 stages of 128, cluster 4
struct pipeline_cb6e1a359011_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 512, n = 64, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 512;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 40, width = 32, blocks_k = 4, depth = 128, stages = 4, shared_bytes = 89088;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1) GEMM_TUNED_CLUSTER(4)
pipeline_cb6e1a359011(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_cb6e1a359011_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
