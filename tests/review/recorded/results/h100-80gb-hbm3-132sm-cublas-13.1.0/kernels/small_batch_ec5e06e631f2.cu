#include "small_batch_aaefd03d461c.cuh"

// fp16 TN 50257x32x768: kernel, block 32x32, warps 1x2
struct small_batch_ec5e06e631f2_constants {
  using In = Fp16;
  using Out = Fp16;
  static constexpr int m = 50257, n = 32, k = 768;
  static constexpr i64 lda = 768, ldb = 768, ldc = 50257;
  static constexpr bool out_in = true, ragged = true;
  static constexpr bool accumulate = false, bias = false, relu = false, gelu = false;
  static constexpr int fold = 1, tiles = 4, warps_m = 1, warps_k = 2, blocks_k = 1, depth = 2;
};
GEMM_TUNED_KERNEL void __launch_bounds__(64, 1)
small_batch_ec5e06e631f2(const u16* a, const u16* b, Fp16::Stored* c, float alpha, float beta,
    const Fp16::Stored* addend, const Fp16::Stored* bias, int tokens) {
  SmallBatch<small_batch_ec5e06e631f2_constants>::run(a, b, c, alpha, beta, addend, bias, tokens);
}
