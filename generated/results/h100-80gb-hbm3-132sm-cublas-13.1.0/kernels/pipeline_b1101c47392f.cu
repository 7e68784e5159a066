#include "pipeline_7e341eeaec25.cuh"

// int4_g128_zp*bf16 TN 4096x64x14336: pipeline, block 64x64, 5 stages of 256, cluster 2
struct pipeline_b1101c47392f_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Int4<128, true>;
  using Tokens = Dense;
  static constexpr int m = 4096, n = 64, k = 14336;
  static constexpr i64 lda = 14336, ldb = 14336, ldc = 4096;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 64, width = 64, blocks_k = 2, depth = 256, stages = 5, shared_bytes = 222208;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1) GEMM_TUNED_CLUSTER(2)
pipeline_b1101c47392f(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const u16* w_scales, const float* x_scales,
    const u8* zero_points) {
  Pipeline<pipeline_b1101c47392f_constants, GroupedOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales, zero_points);
}
