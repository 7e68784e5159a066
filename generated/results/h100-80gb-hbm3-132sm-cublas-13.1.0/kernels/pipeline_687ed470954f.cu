#include "pipeline_142ac02424b8.cuh"

// fp8_block*fp8_e4m3>bf16 TN 4096x16x14336: pipeline, block 80x16, 8 stages of 256, cluster 2
struct pipeline_687ed470954f_constants {
  using In = Fp16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Fp8<128, 128>;
  using Tokens = Fp8<1, 128, 16>;
  static constexpr int m = 4096, n = 16, k = 14336;
  static constexpr i64 lda = 14336, ldb = 14336, ldc = 4096;
  static constexpr bool out_in = true, ragged = false, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 80, width = 16, blocks_k = 2, depth = 256, stages = 8, shared_bytes = 211968;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1) GEMM_TUNED_CLUSTER(2)
pipeline_687ed470954f(const u8* w, const u8* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const float* w_scales, const float* x_scales) {
  Pipeline<pipeline_687ed470954f_constants, ScaledOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
