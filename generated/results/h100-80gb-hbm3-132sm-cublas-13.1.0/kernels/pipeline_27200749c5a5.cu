#include "pipeline_7e341eeaec25.cuh"

// int4_g128*bf16 TN 2048x256x2048: pipeline, block 128x64, 3 stages of 128, cluster 2
struct pipeline_27200749c5a5_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Int4<128, false>;
  using Tokens = Dense;
  static constexpr int m = 2048, n = 256, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 2048;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 128, width = 64, blocks_k = 2, depth = 128, stages = 3, shared_bytes = 107520;
};
GEMM_TUNED_KERNEL void __launch_bounds__(384, 1) GEMM_TUNED_CLUSTER(2)
pipeline_27200749c5a5(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const u16* w_scales, const float* x_scales) {
  Pipeline<pipeline_27200749c5a5_constants, GroupedOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
