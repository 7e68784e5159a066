#include "pipeline_873ca803615f.cuh"

// bf16 TN 2048x32x4096: pipeline, block 96x32, 6 stages of 128, cluster 4
struct pipeline_edbeecc382ed_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 2048, n = 32, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 2048;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 96, width = 32, blocks_k = 4, depth = 128, stages = 6, shared_bytes = 209920;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1) GEMM_TUNED_CLUSTER(4)
pipeline_edbeecc382ed(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_edbeecc382ed_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
