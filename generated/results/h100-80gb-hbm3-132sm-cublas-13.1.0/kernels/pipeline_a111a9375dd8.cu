#include "pipeline_873ca803615f.cuh"

// bf16 TN 8192x256x3584: pipeline, block 128x128, 7 stages of 64
struct pipeline_a111a9375dd8_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 8192, n = 256, k = 3584;
  static constexpr i64 lda = 3584, ldb = 3584, ldc = 8192;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 128, width = 128, blocks_k = 1, depth = 64, stages = 7, shared_bytes = 230400;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1)
pipeline_a111a9375dd8(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_a111a9375dd8_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
