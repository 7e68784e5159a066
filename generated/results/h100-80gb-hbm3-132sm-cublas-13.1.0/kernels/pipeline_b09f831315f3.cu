#include "pipeline_873ca803615f.cuh"

// bf16 TN 28672x128x4096: pipeline, block 112x128, 7 stages of 64
struct pipeline_b09f831315f3_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 28672, n = 128, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 28672;
  static constexpr bool out_in = true, ragged = true, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 112, width = 128, blocks_k = 1, depth = 64, stages = 7, shared_bytes = 216064;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1)
pipeline_b09f831315f3(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_b09f831315f3_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
