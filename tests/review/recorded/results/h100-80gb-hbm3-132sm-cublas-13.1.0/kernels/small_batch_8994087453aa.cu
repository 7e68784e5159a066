#include "small_batch_aaefd03d461c.cuh"

// fp16 TN 50257x1x768: kernel, block 2x1, warps 2x1
struct small_batch_8994087453aa_constants {
  using In = Fp16;
  using Out = Fp16;
  static constexpr int m = 50257, n = 1, k = 768;
  static constexpr i64 lda = 768, ldb = 768, ldc = 50257;
  static constexpr bool out_in = true, ragged = false;
  static constexpr bool accumulate = false, bias = false, relu = false, gelu = false;
  static constexpr int fold = 8, tiles = 1, warps_m = 2, warps_k = 1, blocks_k = 1, depth = 3;
};
GEMM_TUNED_KERNEL void __launch_bounds__(64, 1)
small_batch_8994087453aa(const u16* a, const u16* b, Fp16::Stored* c, float alpha, float beta,
    const Fp16::Stored* addend, const Fp16::Stored* bias, int tokens) {
  SmallBatch<small_batch_8994087453aa_constants>::run(a, b, c, alpha, beta, addend, bias, tokens);
}
