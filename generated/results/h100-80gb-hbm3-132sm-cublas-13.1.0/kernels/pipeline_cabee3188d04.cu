#include "pipeline_873ca803615f.cuh"

// bf16 TN 128x256x2048: pipeline, block 48x64, 4 stages of 64, cluster 8
struct pipeline_cabee3188d04_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 128, n = 256, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 128;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 48, width = 64, blocks_k = 8, depth = 64, stages = 4, shared_bytes = 70656;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1) GEMM_TUNED_CLUSTER(8)
pipeline_cabee3188d04(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_cabee3188d04_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
