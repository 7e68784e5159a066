#include "pipeline_142ac02424b8.cuh"

// fp8_block*fp8_e4m3>bf16 TN 4096x64x14336: pipeline, block 152x64, 3 stages of 256, cluster 4
struct pipeline_53cff7a0e16d_constants {
  using In = Fp16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Fp8<128, 128>;
  using Tokens = Fp8<1, 128, 64>;
  static constexpr int m = 4096, n = 64, k = 14336;
  static constexpr i64 lda = 14336, ldb = 14336, ldc = 4096;
  static constexpr bool out_in = true, ragged = false, overlap = true;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 152, width = 64, blocks_k = 4, depth = 256, stages = 3, shared_bytes = 220160;
};
GEMM_TUNED_KERNEL void __launch_bounds__(512, 1) GEMM_TUNED_CLUSTER(4)
pipeline_53cff7a0e16d(const u8* w, const u8* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const float* w_scales, const float* x_scales) {
  Pipeline<pipeline_53cff7a0e16d_constants, ScaledOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
