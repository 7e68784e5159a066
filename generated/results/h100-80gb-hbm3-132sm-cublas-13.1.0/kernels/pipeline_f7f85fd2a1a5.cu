#include "pipeline_7e341eeaec25.cuh"

// int4_g128*bf16 TN 8192x64x2048: pipeline, block 64x64, 5 stages of 256
struct pipeline_f7f85fd2a1a5_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Int4<128, false>;
  using Tokens = Dense;
  static constexpr int m = 8192, n = 64, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 8192;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 64, width = 64, blocks_k = 1, depth = 256, stages = 5, shared_bytes = 205824;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
pipeline_f7f85fd2a1a5(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const u16* w_scales, const float* x_scales) {
  Pipeline<pipeline_f7f85fd2a1a5_constants, GroupedOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
