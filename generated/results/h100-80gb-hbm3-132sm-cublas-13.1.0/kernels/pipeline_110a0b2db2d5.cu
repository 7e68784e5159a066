#include "pipeline_873ca803615f.cuh"

// bf16 TN 4096x32x2880 bias: pipeline, block 48x32, 11 stages of 128
struct pipeline_110a0b2db2d5_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 4096, n = 32, k = 2880;
  static constexpr i64 lda = 2880, ldb = 2880, ldc = 4096;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = true;
  static constexpr int rows = 48, width = 32, blocks_k = 1, depth = 128, stages = 11, shared_bytes = 226304;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
pipeline_110a0b2db2d5(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_110a0b2db2d5_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
