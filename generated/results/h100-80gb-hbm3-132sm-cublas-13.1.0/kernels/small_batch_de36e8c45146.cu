#include "small_batch_4f76caceaa96.cuh"

// bf16 TN 4096x1x2880 bias: kernel, block 2x1, warps 1x2, fold 8, depth 3
struct small_batch_de36e8c45146_constants {
  using In = Bf16;
  using Out = Bf16;
  using Activation = Identity;
  using Weights = Dense;
  using Tokens = Dense;
  static constexpr int m = 4096, n = 1, k = 2880;
  static constexpr i64 lda = 2880, ldb = 2880, ldc = 4096;
  static constexpr bool out_in = true, ragged = false, overlap = false;
  static constexpr bool accumulate = false, bias = true;
  static constexpr int fold = 8, tiles = 2, warps_m = 1, warps_k = 2, blocks_k = 1, depth = 3;
};
GEMM_TUNED_KERNEL void __launch_bounds__(64, 1)
small_batch_de36e8c45146(const u16* w, const u16* x, Bf16::Stored* y, float alpha, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias, int tokens) {
  SmallBatch<small_batch_de36e8c45146_constants>::run(w, x, y, alpha, beta, addend, bias, tokens);
}
