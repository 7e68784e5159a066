#include "pipeline_873ca803615f.cuh"

// bf16 TN 8192x64x2048: pipeline, block 64x64, 7 stages of 64
struct pipeline_7048e58e84d9_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 8192, n = 64, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 8192;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 64, width = 64, blocks_k = 1, depth = 64, stages = 7, shared_bytes = 115712;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
pipeline_7048e58e84d9(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_7048e58e84d9_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
