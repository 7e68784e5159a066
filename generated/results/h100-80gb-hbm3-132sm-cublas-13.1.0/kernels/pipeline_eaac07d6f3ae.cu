#include "pipeline_7a1efe3b177c.cuh"

// fp8_channel*fp8_e4m3>bf16 TN 4096x16x14336: pipeline, block 64x16, 10 stages of 256, cluster 2
struct pipeline_eaac07d6f3ae_constants {
  using In = Fp16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Fp8<1, 0>;
  using Tokens = Fp8<1, 0, 16>;
  static constexpr int m = 4096, n = 16, k = 14336;
  static constexpr i64 lda = 14336, ldb = 14336, ldc = 4096;
  static constexpr bool out_in = true, ragged = false, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 64, width = 16, blocks_k = 2, depth = 256, stages = 10, shared_bytes = 210944;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1) GEMM_TUNED_CLUSTER(2)
pipeline_eaac07d6f3ae(const u8* w, const u8* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const float* w_scales, const float* x_scales) {
  Pipeline<pipeline_eaac07d6f3ae_constants, ScaledOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
