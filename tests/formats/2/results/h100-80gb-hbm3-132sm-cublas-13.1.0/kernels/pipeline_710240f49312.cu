#include "pipeline_142ac02424b8.cuh"

// fp8_block*fp8_e4m3>bf16 TN 28672x64x4096: pipeline, block 64x64, 3 stages of 256
struct pipeline_710240f49312_constants {
  using In = Fp16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Fp8<128, 128>;
  using Tokens = Fp8<1, 128, 64>;
  static constexpr int m = 28672, n = 64, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 28672;
  static constexpr bool out_in = true, ragged = false, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 64, width = 64, blocks_k = 1, depth = 256, stages = 3, shared_bytes = 102400;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
pipeline_710240f49312(const u8* w, const u8* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const float* w_scales, const float* x_scales) {
  Pipeline<pipeline_710240f49312_constants, ScaledOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
