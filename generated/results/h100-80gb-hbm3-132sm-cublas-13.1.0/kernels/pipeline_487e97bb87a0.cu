#include "pipeline_873ca803615f.cuh"

// bf16 TN 28672x16x4096: pipeline, block 224x16, 3 stages of 128
struct pipeline_487e97bb87a0_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 28672, n = 16, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 28672;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 224, width = 16, blocks_k = 1, depth = 128, stages = 3, shared_bytes = 185344;
};
GEMM_TUNED_KERNEL void __launch_bounds__(640, 1)
pipeline_487e97bb87a0(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  Pipeline<pipeline_487e97bb87a0_constants, OutIn>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
