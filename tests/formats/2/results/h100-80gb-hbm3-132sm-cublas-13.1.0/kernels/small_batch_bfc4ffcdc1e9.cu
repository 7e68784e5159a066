#include "small_batch_4f76caceaa96.cuh"

// bf16 TN 128256x2x4096: kernel, block 1x2, warps 1x1, fold 8, depth 4
struct small_batch_bfc4ffcdc1e9_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 128256, n = 2, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 128256;
  static constexpr bool out_in = true, ragged = true, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 8, tiles = 1, warps_m = 1, warps_k = 1, blocks_k = 1, depth = 4;
};
GEMM_TUNED_KERNEL void __launch_bounds__(32, 1)
small_batch_bfc4ffcdc1e9(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  SmallBatch<small_batch_bfc4ffcdc1e9_constants>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
