#include "pipeline_873ca803615f.cuh"

// bf16 TN 6336x32x2048: pipeline, block 96x16, 8 stages of 128
struct pipeline_6a6fbc9d0250_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 6336, n = 32, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 6336;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 96, width = 16, blocks_k = 1, depth = 128, stages = 8, shared_bytes = 230400;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1)
pipeline_6a6fbc9d0250(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_6a6fbc9d0250_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
