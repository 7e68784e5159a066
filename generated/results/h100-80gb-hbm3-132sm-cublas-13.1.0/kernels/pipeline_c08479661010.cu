#include "pipeline_873ca803615f.cuh"

// bf16 TN 6144x64x4096: pipeline, block 48x64, 8 stages of 128
struct pipeline_c08479661010_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 6144, n = 64, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 6144;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 48, width = 64, blocks_k = 1, depth = 128, stages = 8, shared_bytes = 230400;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
pipeline_c08479661010(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_c08479661010_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
