#include "finish_a2f8eced1c39.cuh"

// fp8_block*bf16 TN 6144x128x4096: the epilogue after a product by the library
struct finish_ff2b4ee71cfd_constants {
  using In = Bf16;
  using Out = Bf16;
  using From = Bf16;
  using Activation = Identity;
  static constexpr int outputs = 6144, up = 6144, blocks = 768, threads = 256;
  static constexpr bool accumulate = false, bias = false;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
finish_ff2b4ee71cfd(const Bf16::Stored* from, Bf16::Stored* y, int tokens, int ldy, float beta,
    const Bf16::Stored* addend, const Bf16::Stored* bias) {
  Finish<finish_ff2b4ee71cfd_constants>::run(from, y, tokens, ldy, beta, addend, bias);
}
