// Loads a 4-bit layer from the file that pack_layer.py wrote, runs it, and checks its output.
#include <cstdint>
#include <fstream>

#include "awq_layer.hpp"
#include "gemm_tuned.hpp"
#include "harness.hpp"

template <class T>
std::vector<T> read(std::ifstream& file, std::size_t count) {
  std::vector<T> values(count);
  if (!file.read(reinterpret_cast<char*>(values.data()), count * sizeof(T))) {
    fail("the file is missing or too short");
  }
  return values;
}

template <class T>
struct Loaded : Buffer<T> {
  Loaded(std::ifstream& file, std::size_t count) : Buffer<T>(count) {
    const std::vector<T> values = read<T>(file, count);
    check(cudaMemcpy(this->data, values.data(), count * sizeof(T), cudaMemcpyHostToDevice));
  }
};

int main(int argc, char** argv) {
  if (argc != 2) fail("give the file that pack_layer.py wrote");
  constexpr const gemm_tuned::Linear& layer = awq_layer::qkv;
  constexpr std::size_t in = layer.in_features, out = layer.out_features, group = 128, tokens = 16;

  std::ifstream file(argv[1], std::ios::binary);
  const Loaded<std::uint8_t> weight(file, out * in / 2);
  const Loaded<__nv_bfloat16> scales(file, out * in / group);
  const Loaded<std::uint8_t> zero_points(file, out * in / group);
  const Loaded<__nv_bfloat16> x(file, tokens * in);
  const Buffer<__nv_bfloat16> y(tokens * out);

  cudaStream_t stream;
  check(cudaStreamCreate(&stream));
  gemm_tuned::Context ctx(stream, awq_layer::tables, awq_layer::kernels);
  gemm_tuned::LinearOptions options;
  options.weight_scales = scales.data, options.zero_points = zero_points.data;
  const gemm_tuned::Status status = ctx.linear(layer, tokens, x.data, weight.data, y.data, options);
  if (!status) fail(status.message);

  std::vector<__nv_bfloat16> got(tokens * out);
  check(cudaMemcpy(got.data(), y.data, got.size() * sizeof got[0], cudaMemcpyDeviceToHost));
  const std::vector<float> wanted = read<float>(file, got.size());
  double error = 0, norm = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    error = std::hypot(error, float(got[i]) - wanted[i]), norm = std::hypot(norm, wanted[i]);
  }
  if (!(error < norm / 128)) fail("the result is wrong");
  std::printf("%s\nright to %.1e of the output's norm\n",
              ctx.explain(layer, tokens, x.data, weight.data, y.data, options).reason.c_str(),
              error / norm);
}
