#include "pipeline_873ca803615f.cuh"

// bf16 TN 16384x256x2048: pipeline, block 64x256, 5 stages of 64
struct pipeline_710e308b030d_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 16384, n = 256, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 16384;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 64, width = 256, blocks_k = 1, depth = 64, stages = 5, shared_bytes = 205824;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
pipeline_710e308b030d(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_710e308b030d_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
