// Times a decoder layer's four products at 64 tokens, with six small kernels between them: one before
// each product, and three before the second (rotary embedding, cache and attention).
#include "gemm_tuned.hpp"
#include "harness.hpp"
#include "reference_suite.hpp"
#include "with_overlap.hpp"

namespace {

constexpr int tokens = 64, layers = 8, rounds = 21, widest = 28672;

// Stands for a norm or an activation: it reads the last output, and writes the next input.
template <bool takes_part>
__global__ void small(const uint4* from, uint4* to, int count) {
  if (takes_part) {
    cudaTriggerProgrammaticLaunchCompletion();
    cudaGridDependencySynchronize();
  }
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const auto tame = [](unsigned pair) { return (pair & 0x807f807f) | 0x3e803e80; };
  if (i < count) to[i] = {tame(from[i].x), tame(from[i].y), tame(from[i].z), tame(from[i].w)};
}

struct Method {
  const char* name;
  gemm_tuned::Context& ctx;
  bool takes_part;  // the small kernels do
};

void launch_small(const Method& method, cudaStream_t stream, const Matrix& y, Matrix& x, int width) {
  const int count = tokens * width / 8;
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{(count + 255) / 256, 256, 0, stream, &early, method.takes_part};
  check(cudaLaunchKernelEx(&config, method.takes_part ? small<true> : small<false>,
                           (const uint4*)y.data, (uint4*)x.data, count));
}

// Microseconds a decoder layer for each method: medians of graph replays that take turns.
std::vector<float> time_chain(const std::vector<Method>& methods, cudaStream_t stream,
                              const gemm_tuned::Linear* four) {
  std::size_t elements = 0;
  for (int i = 0; i < 4; ++i) elements += four[i].in_features * four[i].out_features;
  Matrix x(tokens, widest), y(tokens, widest), weights(1, elements, layers);

  std::vector<cudaGraphExec_t> graphs;
  for (const Method& method : methods) {
    const __nv_bfloat16* weight = weights.data;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < 4 * layers; ++i) {
      const gemm_tuned::Linear& layer = four[i % 4];
      for (int j = 0; j < (i % 4 == 1 ? 3 : 1); ++j) {
        launch_small(method, stream, y, x, layer.in_features);
      }
      const gemm_tuned::Status status = method.ctx.linear(layer, tokens, x.data, weight, y.data);
      if (!status) fail(status.message);
      weight += layer.in_features * layer.out_features;
    }
    cudaGraph_t graph;
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&graphs.emplace_back(), graph, 0));
    check(cudaGraphDestroy(graph));
  }

  // The first half of the rounds lets the clock settle.
  std::vector<cudaEvent_t> marks(2 * rounds * graphs.size() + 1);
  for (std::size_t i = 0; i < marks.size(); ++i) {
    check(cudaEventCreate(&marks[i]));
    check(cudaEventRecord(marks[i], stream));
    check(cudaGraphLaunch(graphs[i % graphs.size()], stream));
  }
  check(cudaStreamSynchronize(stream));
  std::vector<float> medians;
  for (std::size_t method = 0; method < graphs.size(); ++method) {
    std::vector<float> ms;
    for (auto i = rounds * graphs.size() + method; i + 1 < marks.size(); i += graphs.size()) {
      check(cudaEventElapsedTime(&ms.emplace_back(), marks[i], marks[i + 1]));
    }
    std::sort(ms.begin(), ms.end());
    medians.push_back(1000 * ms[rounds / 2] / layers);
  }
  return medians;
}

}  // namespace

int main() {
  cudaStream_t stream;
  check(cudaStreamCreate(&stream));
  gemm_tuned::Context cublas(stream, reference_suite::tables, {gemm_tuned::Mode::off});
  gemm_tuned::Context tuned(stream, reference_suite::tables, reference_suite::kernels);
  gemm_tuned::Context overlap(stream, with_overlap::tables, with_overlap::kernels);
  for (const auto* ctx : {&tuned, &overlap}) {
    if (!ctx->match().complete) fail(ctx->match().reason.c_str());
  }
  const std::vector<Method> methods{
      {"cuBLAS", cublas, false},   {"cuBLAS, small kernels take part", cublas, true},
      {"tuned", tuned, false},     {"tuned, small kernels take part", tuned, true},
      {"overlap", overlap, false}, {"overlap, small kernels take part", overlap, true}};

  for (std::size_t first = 0; first < with_overlap::linear_layers.size(); first += 4) {
    const gemm_tuned::Linear* four = &with_overlap::linear_layers[first];
    const std::vector<float> us = time_chain(methods, stream, four);
    std::printf("from %s to %s\n", four[0].name, four[3].name);
    for (std::size_t i = 0; i < methods.size(); ++i) {
      const float baseline = us[methods[i].takes_part];  // cuBLAS with the same small kernels
      std::printf("  %-34s %6.1f us  %.3fx\n", methods[i].name, us[i], baseline / us[i]);
    }
  }
}
