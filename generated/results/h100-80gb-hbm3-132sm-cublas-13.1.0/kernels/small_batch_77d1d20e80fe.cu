#include "small_batch_4f76caceaa96.cuh"

// bf16 TN 256x1x7168: kernel, block 3x1, warps 1x14, fold 8, depth 2
struct small_batch_77d1d20e80fe_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 256, n = 1, k = 7168;
  static constexpr i64 lda = 7168, ldb = 7168, ldc = 256;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 8, tiles = 3, warps_m = 1, warps_k = 14, blocks_k = 1, depth = 2;
};
GEMM_TUNED_KERNEL void __launch_bounds__(448, 1)
small_batch_77d1d20e80fe(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  SmallBatch<small_batch_77d1d20e80fe_constants>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
