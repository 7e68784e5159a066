// Runs a model's linear layers through its generated header, checks them, and times them beside
// plain cublasGemmEx, both inside CUDA graphs. See README.md for how to build it.
#include "gemm_tuned.hpp"
#include "harness.hpp"

#ifndef MODEL
#define MODEL llama3_8b
#endif
#include HEADER_OF(MODEL)

using bf16 = __nv_bfloat16;

int main() {
  cudaStream_t stream;
  check(cudaStreamCreate(&stream));

#ifdef LIBRARY_ONLY
  gemm_tuned::Context ctx(stream, MODEL::tables);
#else
  gemm_tuned::Context ctx(stream, MODEL::tables, MODEL::kernels);
#endif
  const gemm_tuned::Match match = ctx.match();
  std::printf("%s\n", match.reason.c_str());
  if (!match) return 1;  // calls would still be right, but there would be no gain to show

  // The baseline gets the same workspace.
  cublasHandle_t plain;
  Buffer<char> workspace(MODEL::workspace_bytes);
  check(cublasCreate(&plain));
  check(cublasSetStream(plain, stream));
  check(cublasSetWorkspace(plain, workspace.data, MODEL::workspace_bytes));

  double log_sum = 0;
  int count = 0;
  std::printf("%-22s %6s %10s %10s %9s\n", "layer", "tokens", "plain us", "tuned us", "speed-up");
  for (const gemm_tuned::Linear& layer : MODEL::linear_layers) {
    const int in = layer.in_features, out = layer.out_features;
    const Weights weights(out, in);

    for (const gemm_tuned::Row& row : match.table->rows) {
      if (&row != MODEL::find(*match.table, layer, row.tokens)) continue;
      const int tokens = row.tokens;
      const Matrix x(tokens, in), y(tokens, out);

      const auto run_tuned = [&](const bf16* weight) {
        const gemm_tuned::Status status = ctx.linear(layer, tokens, x.data, weight, y.data);
        if (!status) fail(status.message);
      };
      const auto run_plain = [&](const bf16* weight) {
        const float one = 1, zero = 0;
        check(cublasGemmEx(plain, CUBLAS_OP_T, CUBLAS_OP_N, out, tokens, in, &one, weight,
                           CUDA_R_16BF, in, x.data, CUDA_R_16BF, in, &zero, y.data, CUDA_R_16BF,
                           out, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
      };

      run_tuned(weights.copy(0));
      if (!is_product(y, x, weights)) fail("the result is wrong");

      const auto [plain_us, tuned_us] = time_both(stream, weights, run_plain, run_tuned);
      std::printf("%-22s %6d %10.2f %10.2f %8.3fx\n", layer.name, tokens, plain_us, tuned_us,
                  plain_us / tuned_us);
      log_sum += std::log(plain_us / tuned_us), ++count;
    }
  }
  std::printf("geometric mean: %.3fx on %d problems, all right\n", std::exp(log_sum / count),
              count);
}
