#include "pipeline_873ca803615f.cuh"

// bf16 TN 7168x16x8192: pipeline, block 56x16, 11 stages of 128
struct pipeline_de5701f5f5fe_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 7168, n = 16, k = 8192;
  static constexpr i64 lda = 8192, ldb = 8192, ldc = 7168;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 56, width = 16, blocks_k = 1, depth = 128, stages = 11, shared_bytes = 226304;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
pipeline_de5701f5f5fe(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_de5701f5f5fe_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
