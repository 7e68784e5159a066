#include "pipeline_873ca803615f.cuh"

// bf16 TN 4096x256x14336: pipeline, block 64x128, 4 stages of 128
struct pipeline_9ba65b92ec5b_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 4096, n = 256, k = 14336;
  static constexpr i64 lda = 14336, ldb = 14336, ldc = 4096;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 64, width = 128, blocks_k = 1, depth = 128, stages = 4, shared_bytes = 197632;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
pipeline_9ba65b92ec5b(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_9ba65b92ec5b_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
