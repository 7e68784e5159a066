#include "pipeline_142ac02424b8.cuh"

// fp8_block*fp8_e4m3>bf16 TN 2112x64x7168: pipeline, block 144x64, 3 stages of 256, cluster 8
struct pipeline_8592a101e4d8_constants {
  using In = Fp16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Fp8<128, 128>;
  using Tokens = Fp8<1, 128, 64>;
  static constexpr int m = 2112, n = 64, k = 7168;
  static constexpr i64 lda = 7168, ldb = 7168, ldc = 2112;
  static constexpr bool out_in = true, ragged = false, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 144, width = 64, blocks_k = 8, depth = 256, stages = 3, shared_bytes = 203776;
};
GEMM_TUNED_KERNEL void __launch_bounds__(512, 1) GEMM_TUNED_CLUSTER(8)
pipeline_8592a101e4d8(const u8* w, const u8* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const float* w_scales, const float* x_scales) {
  Pipeline<pipeline_8592a101e4d8_constants, ScaledOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
