// Runs a model's linear layers through its generated header, checks them, and times them beside
// plain cublasGemmEx, both inside CUDA graphs. See README.md for how to build it.
#include "gemm_tuned.hpp"
#include "harness.hpp"

#ifndef MODEL
#define MODEL llama3_8b
#endif
#include HEADER_OF(MODEL)

using bf16 = __nv_bfloat16;

// A layer's exact counts, or a few from its range, most of which tuning did not single out.
std::vector<int> token_counts(const gemm_tuned::Table& table, const gemm_tuned::Linear& layer) {
  std::vector<int> counts;
  bool ranged = false;
  for (const gemm_tuned::Row& row : table.rows) {
    if (&row != MODEL::find(table, layer, row.last_tokens)) continue;
    counts.push_back(row.last_tokens);
    ranged = ranged || row.first_tokens < row.last_tokens;
  }
  if (!ranged) return counts;
  counts.clear();
  for (const int tokens : {1, 3, 7, 13, 27, 55, 110, 219, 437, 875, 1750}) {
    if (MODEL::find(table, layer, tokens)) counts.push_back(tokens);
  }
  return counts;
}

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

    for (const int tokens : token_counts(*match.table, layer)) {
      const Matrix x(tokens, in), y(tokens, out);
      gemm_tuned::LinearOptions options;
      if (layer.residual) options.residual = y.data;  // in place, as cublasGemmEx can do too

      const auto run_tuned = [&](const bf16* weight) {
        const gemm_tuned::Status status =
            ctx.linear(layer, tokens, x.data, weight, y.data, options);
        if (!status) fail(status.message);
      };
      const auto run_plain = [&](const bf16* weight) {
        const float one = 1, beta = layer.beta;
        check(cublasGemmEx(plain, CUBLAS_OP_T, CUBLAS_OP_N, out, tokens, in, &one, weight,
                           CUDA_R_16BF, in, x.data, CUDA_R_16BF, in, &beta, y.data, CUDA_R_16BF,
                           out, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
      };

      run_tuned(weights.copy(0));
      if (!is_product(y, x, weights, layer.beta)) fail("the result is wrong");

      const auto [plain_us, tuned_us] = time_both(stream, weights, run_plain, run_tuned);
      std::printf("%-22s %6d %10.2f %10.2f %8.3fx\n", layer.name, tokens, plain_us, tuned_us,
                  plain_us / tuned_us);
      log_sum += std::log(plain_us / tuned_us), ++count;
    }
  }
  std::printf("geometric mean: %.3fx on %d problems, all right\n", std::exp(log_sum / count),
              count);
}
