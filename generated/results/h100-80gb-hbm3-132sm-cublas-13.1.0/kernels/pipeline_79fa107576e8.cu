#include "pipeline_7a1efe3b177c.cuh"

// fp8_channel*fp8_e4m3>bf16 TN 4096x256x14336: pipeline, block 128x128, 4 stages of 128, cluster 2
struct pipeline_79fa107576e8_constants {
  using In = Fp16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Fp8<1, 0>;
  using Tokens = Fp8<1, 0, 256>;
  static constexpr int m = 4096, n = 256, k = 14336;
  static constexpr i64 lda = 14336, ldb = 14336, ldc = 4096;
  static constexpr bool out_in = true, ragged = false, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 128, width = 128, blocks_k = 2, depth = 128, stages = 4, shared_bytes = 198656;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1) GEMM_TUNED_CLUSTER(2)
pipeline_79fa107576e8(const u8* w, const u8* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const float* w_scales, const float* x_scales) {
  Pipeline<pipeline_79fa107576e8_constants, ScaledOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
