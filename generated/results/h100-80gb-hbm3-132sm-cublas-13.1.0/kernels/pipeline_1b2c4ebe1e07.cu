#include "pipeline_7e341eeaec25.cuh"

// int4_g128*bf16 TN 2112x2048x7168: pipeline, block 192x192, 7 stages of 64
struct pipeline_1b2c4ebe1e07_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Int4<128, false>;
  using Tokens = Dense;
  static constexpr int m = 2112, n = 2048, k = 7168;
  static constexpr i64 lda = 7168, ldb = 7168, ldc = 2112;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 192, width = 192, blocks_k = 1, depth = 64, stages = 7, shared_bytes = 216064;
};
GEMM_TUNED_KERNEL void __launch_bounds__(512, 1)
pipeline_1b2c4ebe1e07(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const u16* w_scales, const float* x_scales) {
  Pipeline<pipeline_1b2c4ebe1e07_constants, GroupedOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
