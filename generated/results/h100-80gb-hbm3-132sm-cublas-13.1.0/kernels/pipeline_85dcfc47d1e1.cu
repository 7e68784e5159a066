#include "pipeline_873ca803615f.cuh"

// bf16 TN 4096x256x4096: pipeline, block 64x128, 9 stages of 64
struct pipeline_85dcfc47d1e1_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 4096, n = 256, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 4096;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 64, width = 128, blocks_k = 1, depth = 64, stages = 9, shared_bytes = 222208;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
pipeline_85dcfc47d1e1(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_85dcfc47d1e1_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
