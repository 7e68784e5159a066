#include "pipeline_873ca803615f.cuh"

// bf16 TN 4096x64x14336: pipeline, block 32x64, 9 stages of 128
struct pipeline_7c09ce53a214_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 4096, n = 64, k = 14336;
  static constexpr i64 lda = 14336, ldb = 14336, ldc = 4096;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 32, width = 64, blocks_k = 1, depth = 128, stages = 9, shared_bytes = 222208;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
pipeline_7c09ce53a214(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_7c09ce53a214_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
