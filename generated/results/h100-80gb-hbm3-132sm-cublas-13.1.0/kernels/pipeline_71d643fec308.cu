#include "pipeline_873ca803615f.cuh"

// bf16 TN 256x256x7168: pipeline, block 40x128, 4 stages of 128, cluster 8
struct pipeline_71d643fec308_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 256, n = 256, k = 7168;
  static constexpr i64 lda = 7168, ldb = 7168, ldc = 256;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 40, width = 128, blocks_k = 8, depth = 128, stages = 4, shared_bytes = 205824;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1) GEMM_TUNED_CLUSTER(8)
pipeline_71d643fec308(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_71d643fec308_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
