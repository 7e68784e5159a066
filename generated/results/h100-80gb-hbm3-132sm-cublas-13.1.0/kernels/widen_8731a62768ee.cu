#include "widen_47ceb8cc5b91.cuh"

// fp8_block*bf16 TN 6144x1x4096: widen into the workspace
struct widen_8731a62768ee_constants {
  using In = Bf16;
  using Out = Bf16;
  using Format = Fp8<128, 128>;
  using Wide = Bf16;
  static constexpr int rows = 3072, up = 0, k = 4096, blocks = 1024, threads = 256;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
widen_8731a62768ee(const u8* from, const float* scales, u16* to) {
  Widen<widen_8731a62768ee_constants>::run(from, scales, to);
}
