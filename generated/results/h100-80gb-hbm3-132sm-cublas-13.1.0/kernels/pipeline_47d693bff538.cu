#include "pipeline_142ac02424b8.cuh"

// fp8_block*fp8_e4m3>bf16 TN 2048x64x2048: pipeline, block 64x32, 8 stages of 128, cluster 2
struct pipeline_47d693bff538_constants {
  using In = Fp16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Fp8<128, 128>;
  using Tokens = Fp8<1, 128, 64>;
  static constexpr int m = 2048, n = 64, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 2048;
  static constexpr bool out_in = true, ragged = false, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 64, width = 32, blocks_k = 2, depth = 128, stages = 8, shared_bytes = 110592;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1) GEMM_TUNED_CLUSTER(2)
pipeline_47d693bff538(const u8* w, const u8* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const float* w_scales, const float* x_scales) {
  Pipeline<pipeline_47d693bff538_constants, ScaledOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
