// Reads a generated table at compile time, with no launcher and no CUDA.
#include <cstdio>

#include "bert_base.hpp"

constexpr const gemm_tuned::Table& table = bert_base::tables[0];
constexpr const gemm_tuned::Row& row = *bert_base::find(table, bert_base::bert_qkv, 512);

int main() {
  std::printf("%s on %s: algo %d, tile %d\n", row.layer, table.target.device, row.plan.algo,
              row.plan.tile);

  // For code that calls cublasGemmEx itself, as DeepSpeed's kernels do.
  const auto [forward, bw1, bw2] =
      bert_base::targets::h100_80gb_hbm3_132sm_cublas_13_1_0::classic::proj;
  std::printf("proj: classic ids %d, %d, %d\n", forward, bw1, bw2);
}
