#include "pipeline_873ca803615f.cuh"

// bf16 TN 8192x64x1024: pipeline, block 64x64, 7 stages of 128
struct pipeline_265cbd4bb87d_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 8192, n = 64, k = 1024;
  static constexpr i64 lda = 1024, ldb = 1024, ldc = 8192;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 64, width = 64, blocks_k = 1, depth = 128, stages = 7, shared_bytes = 230400;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
pipeline_265cbd4bb87d(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_265cbd4bb87d_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
