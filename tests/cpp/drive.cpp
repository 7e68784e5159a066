// Runs every row of `model.hpp`'s first table through the launcher, as a user would call it, and
// checks each output exactly. Prints "LAYER | STATUS | right or wrong | EXPLANATION" for each.
// Arguments: offset=ELEMENTS, workspace=BYTES, require, off, and with -DREAL_GPU, graph.
#include <cstdio>
#include <cstring>
#include <map>
#include <random>

#include "gemm_tuned.hpp"
#include "model.hpp"

using namespace gemm_tuned;

namespace {

std::map<std::string, long> flags;
cudaStream_t stream = nullptr;

template <class T>
struct Buffer {
  std::vector<T> host;
  T *base = nullptr, *device = nullptr;

  Buffer(std::int64_t rows, std::int64_t cols, std::int64_t ld, std::int64_t batch,
         std::int64_t stride, int limit)
      : host((batch - 1) * stride + (cols - 1) * ld + rows) {
    static std::mt19937 random;
    for (T& value : host) value = T(float(int(random() % (2 * limit + 1)) - limit));
    cudaMalloc(reinterpret_cast<void**>(&base), (host.size() + flags["offset"]) * sizeof(T));
    device = base + flags["offset"];
    cudaMemcpy(device, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice);
    cudaDeviceSynchronize();
  }
  ~Buffer() { cudaFree(base); }

  bool equals_device() const {
    std::vector<T> got(host.size());
    cudaMemcpy(got.data(), device, got.size() * sizeof(T), cudaMemcpyDeviceToHost);
    return std::equal(got.begin(), got.end(), host.begin(),
                      [](T x, T y) { return float(x) == float(y); });
  }
};

template <class Call>
Status launch(Call call) {
#ifdef REAL_GPU
  if (flags["graph"]) {
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    const Status status = call();
    if (cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiate(&replay, graph, 0) ||
        cudaGraphLaunch(replay, stream)) {
      return {Code::library_error, "the capture failed"};
    }
    return status;
  }
#endif
  return call();
}

template <class In, class Out>
void drive(Context& ctx, const Row& row) {
  const Problem& p = row.problem;
  const bool ta = p.transa == 'T', tb = p.transb == 'T';
  const int limit = p.accumulate ? 1 : 4;  // a product that is added may be rounded first
  Buffer<In> a(ta ? p.k : p.m, ta ? p.m : p.k, p.lda, p.batch, p.stride_a, limit),
      b(tb ? p.n : p.k, tb ? p.k : p.n, p.ldb, p.batch, p.stride_b, limit);
  Buffer<Out> c(p.m, p.n, p.ldc, p.batch, p.stride_c, limit);

  const Linear* layer = nullptr;
  for (const Linear& linear : model::linear_layers) {
    if (row.pass == Pass::forward && !std::strcmp(linear.name, row.layer)) layer = &linear;
  }
  const double alpha = layer ? layer->alpha : 2, beta = layer ? layer->beta : -1.0 * p.accumulate;
  GemmOptions options;
  options.batch = p.batch, options.tf32 = p.dtype == Type::tf32;
  options.stride_a = p.stride_a, options.stride_b = p.stride_b, options.stride_c = p.stride_c;
#define LINEAR *layer, row.tokens, b.device, a.device, c.device
#define GEMM                                                                                  \
  p.transa, p.transb, p.m, p.n, p.k, alpha, a.device, p.lda, b.device, p.ldb, beta, c.device, \
      p.ldc, options
  const Status status = launch([&] { return layer ? ctx.linear(LINEAR) : ctx.gemm(GEMM); });
  const Explanation why = layer ? ctx.explain(LINEAR) : ctx.explain(GEMM);
  cudaDeviceSynchronize();

  std::vector<float> x(a.host.begin(), a.host.end()), y(b.host.begin(), b.host.end());
  for (std::int64_t item = 0; status && item < p.batch; ++item)
    for (std::int64_t i = 0; i < p.m; ++i)
      for (std::int64_t j = 0; j < p.n; ++j) {
        double sum = 0;
        for (std::int64_t l = 0; l < p.k; ++l)
          sum += x[item * p.stride_a + (ta ? i * p.lda + l : l * p.lda + i)] *
                 y[item * p.stride_b + (tb ? l * p.ldb + j : j * p.ldb + l)];
        Out& out = c.host[item * p.stride_c + j * p.ldc + i];
        out = Out(float(alpha * sum + beta * float(out)));
      }
  std::printf("%s | %s | %s | %s\n", row.layer, status.message,
              c.equals_device() ? "right" : "wrong", why.reason.c_str());
}

}  // namespace

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    const char* equals = std::strchr(argv[i], '=');
    flags[std::string(argv[i], std::strcspn(argv[i], "="))] = equals ? std::atol(equals + 1) : 1;
  }
#ifdef REAL_GPU
  cudaStreamCreate(&stream);
#endif
  ContextOptions options;
  options.mode = flags["off"] ? Mode::off : flags["require"] ? Mode::require : Mode::prefer;
  options.workspace_bytes = flags["workspace"];
  if (options.workspace_bytes) cudaMalloc(&options.workspace, options.workspace_bytes);

#ifdef KERNELS
  Context ctx(stream, model::tables, model::kernels, options);
#else
  Context ctx(stream, model::tables, options);
#endif
  for (const Row& row : model::tables[0].rows) {
    const bool wide = row.problem.out_dtype == Type::fp32;
    switch (row.problem.dtype) {
      case Type::fp16:
        wide ? drive<__half, float>(ctx, row) : drive<__half, __half>(ctx, row);
        break;
      case Type::bf16:
        wide ? drive<__nv_bfloat16, float>(ctx, row)
             : drive<__nv_bfloat16, __nv_bfloat16>(ctx, row);
        break;
      case Type::fp64: drive<double, double>(ctx, row); break;
      default: drive<float, float>(ctx, row);
    }
  }
  cudaFree(options.workspace);
}
