#include "pipeline_873ca803615f.cuh"

// bf16 TN 1280x16x8192: pipeline, block 56x16, 4 stages of 128, cluster 8
struct pipeline_fe1ec56fcfc2_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 1280, n = 16, k = 8192;
  static constexpr i64 lda = 8192, ldb = 8192, ldc = 1280;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 56, width = 16, blocks_k = 8, depth = 128, stages = 4, shared_bytes = 99328;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1) GEMM_TUNED_CLUSTER(8)
pipeline_fe1ec56fcfc2(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_fe1ec56fcfc2_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
