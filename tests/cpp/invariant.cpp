// Calls each layer on the arrays that tests/kernels/invariant.py wrote, and compares its bits.
// Arguments: the folder, a number of bytes by which to misalign x, and the token counts.
// Prints a line for each call: "LAYER | TOKENS | same, other or the error | EXPLANATION".
#include <cstdio>

#include "arrays.hpp"
#include "model.hpp"

using namespace gemm_tuned;

constexpr std::int64_t pool = 61;

static std::string rows(const std::string& all, std::int64_t tokens, std::int64_t pitch) {
  return all.substr(tokens % pool * pitch, tokens * pitch);
}

static void report(const Layer& layer, std::int64_t tokens, Status status, const Array& y,
                   const std::string& wanted, const std::string& why) {
  std::string got(wanted.size(), 0);
  cudaDeviceSynchronize();
  cudaMemcpy(got.data(), y.device, got.size(), cudaMemcpyDeviceToHost);
  const char* outcome = !status ? status.message : got == wanted ? "same" : "other";
  std::printf("%s | %ld | %s | %s\n", layer.name, long(tokens), outcome, why.c_str());
}

int main(int argc, char** argv) {
  const std::string folder = argv[1];
  const std::size_t offset = std::stoi(argv[2]);
  std::vector<std::int64_t> counts;
  for (int i = 3; i < argc; ++i) counts.push_back(std::stoi(argv[i]));
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  Context ctx(stream, model::tables, model::kernels);

  for (const Linear& layer : model::linear_layers) {
    std::ifstream file(folder + "/" + layer.name + ".arrays", std::ios::binary);
    const std::string alone = next(file), xs = next(file);
    const Stack w(file);
    const Array x(std::string(offset, 0) + xs), y(alone);
    LinearOptions options;
    options.weight_scales = w.scales.device, options.zero_points = w.zero_points.bytes();
    options.bias = w.bias.device;
    for (const std::int64_t n : counts) {
      const void *own = x.get(offset + n % pool * 2 * layer.ldx), *weight = w.numbers.device;
      const std::string why = ctx.explain(layer, n, own, weight, y.device, options).reason;
      const Status status = ctx.linear(layer, n, own, weight, y.device, options);
      report(layer, n, status, y, rows(alone, n, 2 * layer.ldy), why);
    }
  }
  for (const Experts& layer : model::expert_layers) {
    std::ifstream file(folder + "/" + layer.name + ".arrays", std::ios::binary);
    const std::string alone = next(file), xs = next(file), ids = next(file), factors = next(file);
    const Stack up(file), down(file);
    const Array x(std::string(offset, 0) + xs), y(alone);
    ExpertsOptions options;
    options.gate_up_scales = up.scales.device, options.down_scales = down.scales.device;
    options.gate_up_zero_points = up.zero_points.bytes(),
    options.down_zero_points = down.zero_points.bytes();
    options.gate_up_bias = up.bias.device, options.down_bias = down.bias.device;
    for (const std::int64_t n : counts) {
      const std::int64_t pitch = 2 * layer.hidden_size;
      const Array chosen(rows(ids, n, 4 * layer.top_k)), weights(rows(factors, n, 4 * layer.top_k));
      const Status status = ctx.experts(layer, n, x.get(offset + n % pool * pitch),
                                        static_cast<std::int32_t*>(chosen.device),
                                        static_cast<float*>(weights.device), up.numbers.device,
                                        down.numbers.device, y.device, options);
      report(layer, n, status, y, rows(alone, n, pitch), "");
    }
  }
}
