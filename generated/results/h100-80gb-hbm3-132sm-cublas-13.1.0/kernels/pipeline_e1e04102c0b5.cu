#include "pipeline_873ca803615f.cuh"

// bf16 TN 1280x64x8192: pipeline, block 48x64, 3 stages of 128, cluster 8
struct pipeline_e1e04102c0b5_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 1280, n = 64, k = 8192;
  static constexpr i64 lda = 8192, ldb = 8192, ldc = 1280;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 48, width = 64, blocks_k = 8, depth = 128, stages = 3, shared_bytes = 99328;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1) GEMM_TUNED_CLUSTER(8)
pipeline_e1e04102c0b5(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_e1e04102c0b5_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
