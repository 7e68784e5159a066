#include "pipeline_873ca803615f.cuh"

// bf16 TN 7168x256x8192: pipeline, block 64x256, 5 stages of 64
struct pipeline_a4cc6e9dedd4_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 7168, n = 256, k = 8192;
  static constexpr i64 lda = 8192, ldb = 8192, ldc = 7168;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 64, width = 256, blocks_k = 1, depth = 64, stages = 5, shared_bytes = 205824;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
pipeline_a4cc6e9dedd4(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_a4cc6e9dedd4_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
