#include "copy_rows_8febc03ac046.cuh"

// bf16 TN 25136x512x768: copy out of the workspace
struct copy_rows_cb4bc221886a_constants {
  using In = Bf16;
  using Out = Bf16;
  static constexpr int m = 25136, n = 512;
  static constexpr i64 ldc = 50257;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
copy_rows_cb4bc221886a(const u16* from, u16* to, int rows) {
  CopyRows<copy_rows_cb4bc221886a_constants>::run(from, to, rows);
}
