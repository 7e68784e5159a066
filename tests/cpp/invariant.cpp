// Calls each layer on the arrays that tests/kernels/invariant.py wrote, and compares its bits.
// Arguments: the folder, a number of bytes by which to misalign x, and the token counts.
// Prints a line for each call: "LAYER | TOKENS | same, other or the error | EXPLANATION".
#include <cstdio>
#include <cstring>
#include <fstream>
#include <list>

#include "gemm_tuned.hpp"
#include "model.hpp"

using namespace gemm_tuned;

constexpr std::int64_t pool = 61;

// Null if it is empty.
struct Array {
  void* device = nullptr;

  explicit Array(const std::string& bytes, std::size_t offset = 0) {
    if (bytes.empty()) return;
    cudaMalloc(&device, bytes.size() + offset);
    cudaMemcpy(at(offset), bytes.data(), bytes.size(), cudaMemcpyHostToDevice);
    cudaDeviceSynchronize();
  }
  Array(const Array&) = delete;
  ~Array() { cudaFree(device); }

  void* at(std::size_t offset) const { return static_cast<char*>(device) + offset; }
};

static std::string next(std::ifstream& file) {
  std::int64_t size = 0;
  file.read(reinterpret_cast<char*>(&size), sizeof size);
  std::string bytes(size, 0);
  return file.read(bytes.data(), size), bytes;
}

struct Weights {
  Array numbers, scales, zero_points, bias;

  explicit Weights(std::ifstream& file)
      : numbers(next(file)), scales(next(file)), zero_points(next(file)), bias(next(file)) {}
  const std::uint8_t* zeros() const { return static_cast<std::uint8_t*>(zero_points.device); }
};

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
    const Weights w(file);
    const Array x(xs, offset), y(alone);
    LinearOptions options;
    options.weight_scales = w.scales.device, options.zero_points = w.zeros();
    options.bias = w.bias.device;
    for (const std::int64_t n : counts) {
      const void *own = x.at(offset + n % pool * 2 * layer.ldx), *weight = w.numbers.device;
      const std::string why = ctx.explain(layer, n, own, weight, y.device, options).reason;
      const Status status = ctx.linear(layer, n, own, weight, y.device, options);
      report(layer, n, status, y, rows(alone, n, 2 * layer.ldy), why);
    }
  }
  for (const Experts& layer : model::expert_layers) {
    std::ifstream file(folder + "/" + layer.name + ".arrays", std::ios::binary);
    const std::string alone = next(file), xs = next(file), ids = next(file), factors = next(file);
    const Weights up(file), down(file);
    const Array x(xs, offset), y(alone);
    ExpertsOptions options;
    options.gate_up_scales = up.scales.device, options.down_scales = down.scales.device;
    options.gate_up_zero_points = up.zeros(), options.down_zero_points = down.zeros();
    options.gate_up_bias = up.bias.device, options.down_bias = down.bias.device;
    for (const std::int64_t n : counts) {
      const std::int64_t pitch = 2 * layer.hidden_size;
      const Array chosen(rows(ids, n, 4 * layer.top_k)), weights(rows(factors, n, 4 * layer.top_k));
      const Status status = ctx.experts(layer, n, x.at(offset + n % pool * pitch),
                                        static_cast<std::int32_t*>(chosen.device),
                                        static_cast<float*>(weights.device), up.numbers.device,
                                        down.numbers.device, y.device, options);
      report(layer, n, status, y, rows(alone, n, pitch), "");
    }
  }
}
