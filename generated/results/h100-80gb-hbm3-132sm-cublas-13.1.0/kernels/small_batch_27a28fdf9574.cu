#include "small_batch_4f76caceaa96.cuh"

// bf16 TN 512x4x2048: kernel, block 6x4, warps 1x16, fold 4, depth 1
struct small_batch_27a28fdf9574_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 512, n = 4, k = 2048;
  static constexpr i64 lda = 2048, ldb = 2048, ldc = 512;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 4, tiles = 3, warps_m = 1, warps_k = 16, blocks_k = 1, depth = 1;
};
GEMM_TUNED_KERNEL void __launch_bounds__(512, 1)
small_batch_27a28fdf9574(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  SmallBatch<small_batch_27a28fdf9574_constants>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
