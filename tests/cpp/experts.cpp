// Makes the calls that tests/kernels/experts.py wrote to a file, and writes their outputs to
// another. With -DREAL_GPU each call is captured once, and its graph is replayed for each routing.
// Arguments: insist or off, and the two files. LAYERS lists the config's.
#include <cassert>
#include <cstdio>
#include <cstring>
#include <fstream>

#include "arrays.hpp"
#include "model.hpp"

using namespace gemm_tuned;

static void call(Context& ctx, [[maybe_unused]] cudaStream_t stream, const Experts& layer,
                 std::ifstream& in, std::ofstream& out) {
  const Array x(next(in)), weights(next(in)), ids(weights.host);
  Array y(x.host);
  const Stack up(in), down(in);
  const std::string routings = next(in);
  const std::int64_t tokens = weights.host.size() / 4 / layer.top_k;
  ExpertsOptions options;
  options.gate_up_bias = up.bias.get(), options.down_bias = down.bias.get();
  options.gate_up_scales = up.scales.get(), options.down_scales = down.scales.get();
  options.gate_up_zero_points = up.zero_points.bytes(),
  options.down_zero_points = down.zero_points.bytes();
  const auto chosen = static_cast<const std::int32_t*>(ids.get());
  const auto factors = static_cast<const float*>(weights.get());
  const auto run = [&](const void* from, void* to, const ExpertsOptions& with) {
    return ctx.experts(layer, tokens, from, chosen, factors, up.numbers.get(), down.numbers.get(),
                       to, with);
  };
  const auto says = [](Status status, const char* words) {
    return status.code == Code::bad_argument && std::strstr(status.message, words);
  };

  ExpertsOptions other = options;
  other.down_bias = down.bias.get() ? nullptr : x.get();
  assert(says(run(x.get(), y.device, other), "bias"));
  other = options, other.down_scales = down.scales.get() ? nullptr : x.get();
  assert(says(run(x.get(), y.device, other), "scales"));
  other = options, other.down_zero_points = down.zero_points.get() ? nullptr : x.bytes();
  assert(says(run(x.get(), y.device, other), "zero"));
  assert(says(run(x.bytes() + 2, y.device, options), "aligned to 16 bytes"));
  for (const Array* input : {&x, &down.numbers, &ids}) {
    assert(says(run(x.get(), input->device, options), "overlaps"));
  }
  assert(
      says(ctx.gemm(layer.problem(tokens), 1, x.get(), x.get(), 0, y.device), "only as its layer"));

#ifdef REAL_GPU
  cudaGraph_t graph;
  cudaGraphExec_t replay;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  assert(run(x.get(), y.device, options));
  assert(!cudaStreamEndCapture(stream, &graph) && !cudaGraphInstantiate(&replay, graph, 0));
#endif
  for (std::size_t at = 0; at < routings.size(); at += ids.host.size()) {
    cudaMemcpy(ids.device, routings.data() + at, ids.host.size(), cudaMemcpyHostToDevice);
    cudaDeviceSynchronize();
#ifdef REAL_GPU
    assert(!cudaGraphLaunch(replay, stream));
#else
    assert(run(x.get(), y.device, options));
#endif
    assert(!cudaDeviceSynchronize());
    cudaMemcpy(y.host.data(), y.device, y.host.size(), cudaMemcpyDeviceToHost);
    out << y.host;
  }
  std::puts(ctx.explain(layer, tokens, x.get(), chosen, factors, up.numbers.get(),
                        down.numbers.get(), y.device, options)
                .reason.c_str());
}

int main(int, char** argv) {
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  ContextOptions options;
  options.mode = std::strcmp(argv[1], "off") ? Mode::insist : Mode::off;
  Context ctx(stream, model::tables, model::kernels, options);
  std::ifstream in(argv[2], std::ios::binary);
  std::ofstream out(argv[3], std::ios::binary);
  for (std::string name; !(name = next(in)).empty();) {
    for (const Experts& layer : {LAYERS}) {
      if (name == layer.name) call(ctx, stream, layer, in, out);
    }
  }
}
