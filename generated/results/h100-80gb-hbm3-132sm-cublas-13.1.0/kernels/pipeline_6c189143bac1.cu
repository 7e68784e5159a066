#include "pipeline_7e341eeaec25.cuh"

// int4_g128_zp*bf16 TN 6144x2048x4096: pipeline, block 128x256, 3 stages of 64
struct pipeline_6c189143bac1_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Int4<128, true>;
  using Tokens = Dense;
  static constexpr int m = 6144, n = 2048, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 6144;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 128, width = 256, blocks_k = 1, depth = 64, stages = 3, shared_bytes = 111616;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1)
pipeline_6c189143bac1(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const u16* w_scales, const float* x_scales,
    const u8* zero_points) {
  Pipeline<pipeline_6c189143bac1_constants, GroupedOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales, zero_points);
}
