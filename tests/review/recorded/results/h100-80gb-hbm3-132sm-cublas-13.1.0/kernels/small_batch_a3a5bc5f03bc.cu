#include "small_batch_aaefd03d461c.cuh"

// fp16 TN 50257x2x768: kernel, block 2x2, warps 1x1
struct small_batch_a3a5bc5f03bc_constants {
  using In = Fp16;
  using Out = Fp16;
  static constexpr int m = 50257, n = 2, k = 768;
  static constexpr i64 lda = 768, ldb = 768, ldc = 50257;
  static constexpr bool out_in = true, ragged = true;
  static constexpr bool accumulate = false, bias = false, relu = false, gelu = false;
  static constexpr int fold = 8, tiles = 2, warps_m = 1, warps_k = 1, blocks_k = 1, depth = 3;
};
GEMM_TUNED_KERNEL void __launch_bounds__(32, 1)
small_batch_a3a5bc5f03bc(const u16* a, const u16* b, Fp16::Stored* c, float alpha, float beta,
    const Fp16::Stored* addend, const Fp16::Stored* bias, int tokens) {
  SmallBatch<small_batch_a3a5bc5f03bc_constants>::run(a, b, c, alpha, beta, addend, bias, tokens);
}
