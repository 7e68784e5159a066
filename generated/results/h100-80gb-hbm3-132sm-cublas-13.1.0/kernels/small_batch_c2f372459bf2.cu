#include "small_batch_1f7e68ae2282.cuh"

// fp8_block*bf16 TN 2112x16x7168: kernel, block 24x16, warps 1x7, fold 1, depth 1, cluster 4
struct small_batch_c2f372459bf2_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Fp8<128, 128>;
  using Tokens = Dense;
  static constexpr int m = 2112, n = 16, k = 7168;
  static constexpr i64 lda = 7168, ldb = 7168, ldc = 2112;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 1, tiles = 3, warps_m = 1, warps_k = 7, blocks_k = 4, depth = 1;
};
GEMM_TUNED_KERNEL void __launch_bounds__(224, 1) GEMM_TUNED_CLUSTER(4)
small_batch_c2f372459bf2(const u8* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens, const float* w_scales, const float* x_scales) {
  SmallBatch<small_batch_c2f372459bf2_constants>::run(w, x, y, alpha, beta, addend, bias, tokens, w_scales, x_scales);
}
