#include "small_batch_4f76caceaa96.cuh"

// bf16 TN 2048x16x8192: kernel, block 8x16, warps 1x16, fold 2, depth 1
struct small_batch_6841a831d93a_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 2048, n = 16, k = 8192;
  static constexpr i64 lda = 8192, ldb = 8192, ldc = 2048;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = false;
  static constexpr int fold = 2, tiles = 2, warps_m = 1, warps_k = 16, blocks_k = 1, depth = 1;
};
GEMM_TUNED_KERNEL void __launch_bounds__(512, 1)
small_batch_6841a831d93a(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  SmallBatch<small_batch_6841a831d93a_constants>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
