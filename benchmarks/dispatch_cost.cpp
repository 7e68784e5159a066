// Times what a call costs the host, beside cublasLtMatmul with descriptors that are ready, while
// the token count changes on every call. Both run the same library plan: the row's, or where the
// default stays, cuBLASLt's first heuristic.
#include <chrono>

#include "gemm_tuned.hpp"
#include "harness.hpp"
#include "llama3_8b.hpp"

using gemm_tuned::Kind;

namespace {

constexpr int calls = 64, rounds = 101;  // few enough calls that the launch queue never fills

// All that cublasLtMatmul needs for one token count.
struct Ready {
  int tokens;
  cublasLtMatmulDesc_t desc;
  cublasLtMatrixLayout_t weight, x, y;
  cublasLtMatmulAlgo_t algo;

  Ready(cublasLtHandle_t lt, const gemm_tuned::Problem& p, const gemm_tuned::Plan& plan)
      : tokens(p.n) {
    const cublasOperation_t transposed = CUBLAS_OP_T;
    const cudaDataType_t type = CUDA_R_16BF;
    check(cublasLtMatmulDescCreate(&desc, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    check(cublasLtMatmulDescSetAttribute(desc, CUBLASLT_MATMUL_DESC_TRANSA, &transposed, 4));
    check(cublasLtMatrixLayoutCreate(&weight, type, p.k, p.m, p.lda));
    check(cublasLtMatrixLayoutCreate(&x, type, p.k, p.n, p.ldb));
    check(cublasLtMatrixLayoutCreate(&y, type, p.m, p.n, p.ldc));
    if (plan.kind != Kind::lt) {
      cublasLtMatmulPreference_t wish;
      cublasLtMatmulHeuristicResult_t first;
      int found = 0;
      check(cublasLtMatmulPreferenceCreate(&wish));
      check(cublasLtMatmulPreferenceSetAttribute(wish, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                 &llama3_8b::workspace_bytes, 8));
      check(cublasLtMatmulAlgoGetHeuristic(lt, desc, weight, x, y, y, wish, 1, &first, &found));
      algo = first.algo;
      return;
    }
    check(cublasLtMatmulAlgoInit(lt, CUBLAS_COMPUTE_32F, CUDA_R_32F, type, type, type, type,
                                 plan.algo, &algo));
    int attribute = CUBLASLT_ALGO_CONFIG_TILE_ID;
    for (const int value : {plan.tile, plan.split_k, plan.reduction, plan.swizzle, plan.option,
                            plan.stages, plan.inner_shape, plan.cluster}) {
      const auto which = static_cast<cublasLtMatmulAlgoConfigAttributes_t>(attribute++);
      check(cublasLtMatmulAlgoConfigSetAttribute(
          &algo, which, &value, which < CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID ? 4 : 2));
    }
  }
};

template <class Call>
double microseconds_each(const std::vector<Ready>& counts, Call call) {
  check(cudaDeviceSynchronize());
  const auto start = std::chrono::steady_clock::now();
  for (const Ready& ready : counts) call(ready);
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
             .count() /
         calls;
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

}  // namespace

int main() {
  cudaStream_t stream;
  cublasLtHandle_t lt;
  check(cudaStreamCreate(&stream));
  check(cublasLtCreate(&lt));
  Buffer<char> workspace(llama3_8b::workspace_bytes);
  gemm_tuned::Context ctx(stream, llama3_8b::tables, llama3_8b::kernels);
  const gemm_tuned::Match match = ctx.match();
  if (!match) fail(match.reason.c_str());

  std::printf("%-9s %-17s %17s %14s %10s\n", "layer", "runs", "cublasLtMatmul us", "ctx.linear us",
              "more us");
  for (const gemm_tuned::Linear& layer : {llama3_8b::qkv, llama3_8b::attn_out}) {
    const Matrix weight(layer.out_features, layer.in_features), x(2048, layer.in_features),
        y(2048, layer.out_features);
    gemm_tuned::LinearOptions options;
    if (layer.residual) options.residual = y.data;

    for (const std::string_view runs : {"a library plan", "the default", "a kernel"}) {
      std::minstd_rand random;
      std::vector<Ready> counts;
      for (int tries = 0; counts.size() < calls && tries < 1000000; ++tries) {
        const int tokens = 1 + random() % 2048;
        const gemm_tuned::Row& row = *llama3_8b::find(*match.table, layer, tokens);
        const char* kind = row.steps.size()            ? "a kernel"
                           : row.plan.kind == Kind::lt ? "a library plan"
                                                       : "the default";
        if (runs != kind || (!counts.empty() && counts.back().tokens == tokens)) continue;
        counts.emplace_back(lt, layer.problem(tokens), row.plan);
      }
      if (counts.size() < calls) continue;

      std::vector<double> plain, tuned, more;
      for (int round = 0; round < rounds; ++round) {
        plain.push_back(microseconds_each(counts, [&](const Ready& r) {
          const float one = 1, beta = layer.beta;
          check(cublasLtMatmul(lt, r.desc, &one, weight.data, r.weight, x.data, r.x, &beta, y.data,
                               r.y, y.data, r.y, &r.algo, workspace.data,
                               llama3_8b::workspace_bytes, stream));
        }));
        tuned.push_back(microseconds_each(counts, [&](const Ready& r) {
          check(!ctx.linear(layer, r.tokens, x.data, weight.data, y.data, options));
        }));
        more.push_back(tuned.back() - plain.back());
      }
      std::printf("%-9s %-17s %17.2f %14.2f %10.2f\n", layer.name, runs.data(), median(plain),
                  median(tuned), median(more));
    }
  }
}
