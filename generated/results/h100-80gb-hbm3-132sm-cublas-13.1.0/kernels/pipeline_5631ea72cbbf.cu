#include "pipeline_142ac02424b8.cuh"

// fp8_channel*fp8_e4m3>bf16 TN 2048x64x8192: pipeline, block 80x64, 5 stages of 256, cluster 4
struct pipeline_5631ea72cbbf_constants {
  using In = Fp16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Fp8<1, 0>;
  using Tokens = Fp8<1, 0, 64>;
  static constexpr int m = 2048, n = 64, k = 8192;
  static constexpr i64 lda = 8192, ldb = 8192, ldc = 2048;
  static constexpr bool out_in = true, ragged = false, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 80, width = 64, blocks_k = 4, depth = 256, stages = 5, shared_bytes = 206848;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1) GEMM_TUNED_CLUSTER(4)
pipeline_5631ea72cbbf(const u8* w, const u8* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const float* w_scales, const float* x_scales) {
  Pipeline<pipeline_5631ea72cbbf_constants, ScaledOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
