#include "pipeline_7e341eeaec25.cuh"

// int4_g128*bf16 TN 28672x2048x4096: pipeline, block 256x128, 4 stages of 128
struct pipeline_63761b677ff7_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Int4<128, false>;
  using Tokens = Dense;
  static constexpr int m = 28672, n = 2048, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 28672;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 256, width = 128, blocks_k = 1, depth = 128, stages = 4, shared_bytes = 197632;
};
GEMM_TUNED_KERNEL void __launch_bounds__(640, 1)
pipeline_63761b677ff7(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const u16* w_scales, const float* x_scales) {
  Pipeline<pipeline_63761b677ff7_constants, GroupedOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
