#include "pipeline_7e341eeaec25.cuh"

// int4_g128_zp*bf16 TN 28672x2048x4096: pipeline, block 128x256, 6 stages of 64
struct pipeline_46a12096d1cc_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Int4<128, true>;
  using Tokens = Dense;
  static constexpr int m = 28672, n = 2048, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 28672;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 128, width = 256, blocks_k = 1, depth = 64, stages = 6, shared_bytes = 222208;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1)
pipeline_46a12096d1cc(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const u16* w_scales, const float* x_scales,
    const u8* zero_points) {
  Pipeline<pipeline_46a12096d1cc_constants, GroupedOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales, zero_points);
}
