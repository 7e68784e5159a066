#include "copy_rows_18e5ebbd44bc.cuh"

// fp16 TN 25136x64x768: copy out of the workspace
struct copy_rows_9a610acadc29_constants {
  using In = Fp16;
  using Out = Fp16;
  static constexpr int m = 25136, n = 64;
  static constexpr i64 ldc = 50257;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
copy_rows_9a610acadc29(const u16* a, const u16* b, Fp16::Stored* c, float alpha, float beta,
    const Fp16::Stored* addend, const Fp16::Stored* bias, int tokens) {
  CopyRows<copy_rows_9a610acadc29_constants>::run(a, b, c, alpha, beta, addend, bias, tokens);
}
