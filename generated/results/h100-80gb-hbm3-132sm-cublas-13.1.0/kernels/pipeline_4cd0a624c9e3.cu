#include "pipeline_873ca803615f.cuh"

// bf16 TN 256x256x7168: pipeline, block 48x64, 7 stages of 128, cluster 4
struct pipeline_4cd0a624c9e3_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 256, n = 256, k = 7168;
  static constexpr i64 lda = 7168, ldb = 7168, ldc = 256;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 48, width = 64, blocks_k = 4, depth = 128, stages = 7, shared_bytes = 214016;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1) GEMM_TUNED_CLUSTER(4)
pipeline_4cd0a624c9e3(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_4cd0a624c9e3_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
