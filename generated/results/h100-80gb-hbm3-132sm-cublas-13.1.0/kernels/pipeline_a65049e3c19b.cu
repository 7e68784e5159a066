#include "pipeline_873ca803615f.cuh"

// bf16 TN 16768x32x2880: pipeline, block 64x32, 4 stages of 128
struct pipeline_a65049e3c19b_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 16768, n = 32, k = 2880;
  static constexpr i64 lda = 2880, ldb = 2880, ldc = 16768;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 64, width = 32, blocks_k = 1, depth = 128, stages = 4, shared_bytes = 99328;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
pipeline_a65049e3c19b(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_a65049e3c19b_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
