#include "pipeline_873ca803615f.cuh"

// bf16 TN 3072x64x2048: pipeline, block 56x32, 9 stages of 128
struct pipeline_26a676cac9fe_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 3072, n = 64, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 3072;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 56, width = 32, blocks_k = 1, depth = 128, stages = 9, shared_bytes = 222208;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
pipeline_26a676cac9fe(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_26a676cac9fe_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
