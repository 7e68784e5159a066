#include "fp8_inputs_4df3406e819c.cuh"

// fp8_block*bf16 TN 28672x64x4096: round x to FP8
struct fp8_inputs_fd1c6b8f40b8_constants {
  using In = Bf16;
  using Out = Bf16;
  using Given = Dense;
  using Tokens = Fp8<1, 128>;
  static constexpr int k = 4096, threads = 256, multiple = 4;
  static constexpr int padded_rows = 0;
  static constexpr i64 ldb = 4096;
  static constexpr bool copies = true;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
fp8_inputs_fd1c6b8f40b8(const u16* x, const float* x_scales, const float* w_scales, u8* to, float* scales,
    float* padded_w_scales, int tokens) {
  Fp8Inputs<fp8_inputs_fd1c6b8f40b8_constants>::run(x, x_scales, w_scales, to, scales, padded_w_scales, tokens);
}
