#include "pipeline_7e341eeaec25.cuh"

// int4_g128*bf16 TN 4096x256x4096: pipeline, block 64x256, 4 stages of 64, cluster 2
struct pipeline_e0c6a70cb83a_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Int4<128, false>;
  using Tokens = Dense;
  static constexpr int m = 4096, n = 256, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 4096;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int rows = 64, width = 256, blocks_k = 2, depth = 64, stages = 4, shared_bytes = 205824;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1) GEMM_TUNED_CLUSTER(2)
pipeline_e0c6a70cb83a(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const u16* w_scales, const float* x_scales) {
  Pipeline<pipeline_e0c6a70cb83a_constants, GroupedOutIn>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
