#include "pipeline_7e341eeaec25.cuh"

// int4_g128_zp*bf16 TN 28672x16x4096: pipeline, block 232x16, 5 stages of 256
struct pipeline_a4940a4b607f_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Int4<128, true>;
  using Tokens = Dense;
  static constexpr int m = 28672, n = 16, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 28672;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 232, width = 16, blocks_k = 1, depth = 256, stages = 5, shared_bytes = 195584;
};
GEMM_TUNED_KERNEL void __launch_bounds__(640, 1)
pipeline_a4940a4b607f(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const u16* w_scales, const float* x_scales,
    const u8* zero_points) {
  Pipeline<pipeline_a4940a4b607f_constants, GroupedOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales, zero_points);
}
