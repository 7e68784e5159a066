#include "pipeline_7e341eeaec25.cuh"

// int4_g128*bf16 TN 2048x64x8192: pipeline, block 152x64, 3 stages of 256, cluster 8
struct pipeline_3447b0da7f6a_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Int4<128, false>;
  using Tokens = Dense;
  static constexpr int m = 2048, n = 64, k = 8192;
  static constexpr i64 lda = 8192, ldb = 8192, ldc = 2048;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 152, width = 64, blocks_k = 8, depth = 256, stages = 3, shared_bytes = 201728;
};
GEMM_TUNED_KERNEL void __launch_bounds__(512, 1) GEMM_TUNED_CLUSTER(8)
pipeline_3447b0da7f6a(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const u16* w_scales, const float* x_scales) {
  Pipeline<pipeline_3447b0da7f6a_constants, GroupedOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
