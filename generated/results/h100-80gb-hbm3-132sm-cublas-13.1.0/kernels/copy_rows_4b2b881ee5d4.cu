#include "copy_rows_8febc03ac046.cuh"

// bf16 TN 16760x512x768: copy out of the workspace
struct copy_rows_4b2b881ee5d4_constants {
  using In = Bf16;
  using Out = Bf16;
  static constexpr int m = 16760, n = 512;
  static constexpr i64 ldc = 50257;
};
GEMM_TUNED_KERNEL void __launch_bounds__(256, 1)
copy_rows_4b2b881ee5d4(const u16* from, u16* to, int rows) {
  CopyRows<copy_rows_4b2b881ee5d4_constants>::run(from, to, rows);
}
