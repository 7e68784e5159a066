#include "widen_groups_8ccb0d5f6b94.cuh"

// int4_g128*bf16 TN 2048x1x2048: widen into the workspace
struct widen_groups_3532808d87d7_constants {
  using In = Bf16;
  using Out = Bf16;
  using Format = Int4<128, false>;
  using Wide = Bf16;
  static constexpr int rows = 2048, up = 0, k = 2048, blocks = 1024, threads = 256;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
widen_groups_3532808d87d7(const u8* from, const u16* scales, const u8* zero_points, u16* to) {
  WidenGroups<widen_groups_3532808d87d7_constants>::run(from, scales, zero_points, to);
}
