// For tests/runtime/test_four_bits.py, on its config. Prints why each call would be refused.
#include <cstdio>

#include "gemm_tuned.hpp"
#include "model.hpp"

using namespace gemm_tuned;

alignas(256) static std::uint8_t memory[8192];

int main() {
  const Context ctx(nullptr, model::tables);
  const auto at = [](int offset) { return reinterpret_cast<__nv_bfloat16*>(memory + offset); };
  LinearOptions right;
  right.weight_scales = at(2048), right.zero_points = memory + 3072;
  const auto call = [&](const Linear& layer, const LinearOptions& options, int y) {
    std::puts(ctx.explain(layer, 3, at(1024), memory, at(y), options).reason.c_str());
  };

  LinearOptions options = right;
  options.zero_points = nullptr, call(model::layer, options, 4096);
  options = right, options.weight_scales = reinterpret_cast<float*>(at(2048));
  call(model::layer, options, 4096);
  Linear symmetric = model::layer;
  symmetric.quantization = Quantization::int4_g64, call(symmetric, right, 4096);
  // The last bytes of the weight, of its scales and of its zero points, and then the first after.
  for (const int y : {254, 2062, 3078, 256, 2064, 3080}) call(model::layer, right, y);

  ExtraInputs extras;
  extras.scale_a = reinterpret_cast<float*>(at(2048));
  const Problem problem = model::layer.problem(3);
  std::puts(ctx.explain(problem, 1, memory, at(1024), 0, at(4096), extras).reason.c_str());
}
