#include "pipeline_873ca803615f.cuh"

// bf16 TN 50257x16x768: pipeline, block 64x16, 5 stages of 128
struct pipeline_233d842603d3_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 50257, n = 16, k = 768;
  static constexpr i64 lda = 768, ldb = 768, ldc = 50257;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 64, width = 16, blocks_k = 1, depth = 128, stages = 5, shared_bytes = 103424;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
pipeline_233d842603d3(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_233d842603d3_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
