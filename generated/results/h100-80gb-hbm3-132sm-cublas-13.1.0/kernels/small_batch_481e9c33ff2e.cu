#include "small_batch_4f76caceaa96.cuh"

// bf16 TN 6144x1x4096: kernel, block 3x1, warps 1x2, fold 8, depth 4
struct small_batch_481e9c33ff2e_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 6144, n = 1, k = 4096;
  static constexpr i64 lda = 4096, ldb = 4096, ldc = 6144;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 8, tiles = 3, warps_m = 1, warps_k = 2, blocks_k = 1, depth = 4;
};
GEMM_TUNED_KERNEL void __launch_bounds__(64, 1)
small_batch_481e9c33ff2e(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  SmallBatch<small_batch_481e9c33ff2e_constants>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
