// One call's operands on the device, and what the host makes of them in double precision.
#pragma once

#include <algorithm>
#include <random>
#include <vector>

#include "vendor.hpp"

// Small whole numbers, `offset` elements into their allocation.
struct Buffer {
  DataType type;
  std::size_t width;
  std::vector<Number> host;
  char *base = nullptr, *device = nullptr;

  Buffer(gemm_tuned::Type element, std::int64_t count, int limit, long offset)
      : type(data_types[int(element)]),
        width(with_type(type, [](auto x) { return sizeof x; })),
        host(count) {
    static thread_local std::mt19937 random;
    const auto draw = [&] { return double(int(random() % (2 * limit + 1)) - limit); };
    for (Number& value : host) value = rounded({draw(), draw()});
    cudaMalloc(reinterpret_cast<void**>(&base), (count + offset) * width);
    device = base + offset * width;
    upload();
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() { cudaFree(base); }

  Number rounded(Number value) const {
    Number room;
    return write_element(type, &room, 0, value), read_element(type, &room, 0);
  }

  void upload() {
    std::vector<Number> bytes(host.size());
    for (std::size_t i = 0; i < host.size(); ++i) write_element(type, bytes.data(), i, host[i]);
    cudaMemcpy(device, bytes.data(), host.size() * width, cudaMemcpyHostToDevice);
  }

  bool device_holds(const std::vector<Number>& wanted, double slack, std::size_t first = 0) const {
    std::vector<Number> bytes(host.size());
    cudaMemcpy(bytes.data(), device, host.size() * width, cudaMemcpyDeviceToHost);
    for (std::size_t i = first; i < wanted.size(); ++i) {
      const Number got = read_element(type, bytes.data(), i);
      const double reach = slack * (1 + std::abs(wanted[i]) / 1024);
      const Number low = rounded(wanted[i] - reach), high = rounded(wanted[i] + reach);
      if (!(low.real() <= got.real() && got.real() <= high.real() && got.imag() == low.imag()))
        return false;
    }
    return true;
  }
};

struct Product {
  using Type = gemm_tuned::Type;
  using Epilogue = gemm_tuned::Epilogue;

  const gemm_tuned::Problem p;
  const long offset, spare_rows;
  const bool ta = p.transa != 'N', tb = p.transb != 'N';
  const bool quantised = p.quantization != gemm_tuned::Quantization::none;
  const bool by_block = p.quantization == gemm_tuned::Quantization::fp8_block;
  const bool x_is_fp8 = gemm_tuned::detail::is_fp8(p.dtype), fp8 = x_is_fp8 && !quantised;
  const std::int64_t scale_rows = by_block ? 128 : 1, blocks = by_block ? (p.k + 127) / 128 : 1;
  const bool fp8_out = gemm_tuned::detail::is_fp8(p.out_dtype);
  const bool relu = p.epilogue == Epilogue::relu || p.epilogue == Epilogue::bias_relu;
  const bool smooth = p.epilogue == Epilogue::gelu || p.epilogue == Epilogue::bias_gelu;
  const bool biased = p.epilogue == Epilogue::bias || p.epilogue == Epilogue::bias_relu ||
                      p.epilogue == Epilogue::bias_gelu || p.epilogue >= Epilogue::bias_swiglu;
  const bool gated = p.epilogue >= Epilogue::swiglu;
  const std::int64_t outputs = gated ? p.m / 2 : p.m;
  // A product that is added to may be rounded first, so it is kept small enough to be exact.
  const int limit = p.accumulate || p.epilogue != Epilogue::none ? 1 : 4;

  Buffer a{p.a_dtype(), extent(ta ? p.k : p.m, ta ? p.m : p.k, p.lda, p.stride_a), limit, offset};
  Buffer b{p.dtype, extent(tb ? p.n : p.k, tb ? p.k : p.n, p.ldb, p.stride_b), limit, offset};
  Buffer c{p.out_dtype, extent(outputs, p.n + spare_rows, p.ldc, p.stride_c), limit, offset};
  Buffer residual{p.out_dtype, std::int64_t(c.host.size()), 4, offset};
  Buffer bias{fp8 && p.out_dtype != Type::fp16 ? Type::bf16 : p.out_dtype, p.m, 4, offset};
  Buffer scales{Type::fp32, 9, 0, 0};  // 16 bytes apart
  Buffer weight_scales{Type::fp32, ((p.m - 1) / scale_rows + 1) * blocks, 1, 0};
  Buffer x_scales{Type::fp32, p.n * blocks, 1, 0};

  Product(const gemm_tuned::Problem& problem, long elements, long spare = 0)
      : p(problem), offset(elements), spare_rows(spare) {
    if (!fp8) scales.host.assign(9, 1);
    if (fp8) scales.host[0] = 0.25, scales.host[4] = 2, scales.host[8] = fp8_out ? 0.125 : 1;
    scales.upload();
    for (Number& scale : weight_scales.host) scale = quantised && scale != 0.0 ? 0.5 : 1;
    for (Number& scale : x_scales.host) scale = quantised && x_is_fp8 && scale != 0.0 ? 0.5 : 1;
    weight_scales.upload(), x_scales.upload();
    if (!p.quantize_inputs) return;
    // With a 7 in each block, x rounds to FP8 without loss.
    for (std::int64_t token = 0; token < p.n; ++token)
      for (std::int64_t l = 0; l < p.k; l += 128) b.host[token * p.ldb + l] = 7;
    b.upload();
  }

  std::int64_t extent(std::int64_t rows, std::int64_t cols, std::int64_t ld,
                      std::int64_t stride) const {
    return (p.batch - 1) * stride + (cols - 1) * ld + rows;
  }

  const float* scale(int which) const {
    return (which < 2 ? fp8 : fp8_out) ? reinterpret_cast<const float*>(scales.device) + 4 * which
                                       : nullptr;
  }

  double scales_of(std::int64_t row, std::int64_t token, std::int64_t l) const {
    const std::int64_t block = by_block ? l / 128 : 0;
    return weight_scales.host[row / scale_rows * blocks + block].real() *
           x_scales.host[token * blocks + block].real();
  }

  double gate(double left, double up) const {
    const auto swish = [](double x, double slope) { return x / (1 + std::exp(-slope * x)); };
    if (p.epilogue == Epilogue::geglu || p.epilogue == Epilogue::bias_geglu) return gelu(left) * up;
    if (p.epilogue == Epilogue::swiglu || p.epilogue == Epilogue::bias_swiglu)
      return swish(left, 1) * up;
    return swish(std::min(left, 7.0), 1.702) * (std::clamp(up, -7.0, 7.0) + 1);
  }

  bool wrote_spare_rows() const {
    return !c.device_holds(c.host, 0, c.host.size() - spare_rows * p.ldc);
  }

  bool is_right(Number alpha, Number beta, const Buffer& addend) const {
    const auto op = [](char which, Number x) { return which == 'C' ? std::conj(x) : x; };
    std::vector<Number> wanted(c.host.begin(), c.host.end() - spare_rows * p.ldc);
    for (std::int64_t item = 0; item < p.batch; ++item)
      for (std::int64_t i = 0; i < p.m; ++i)
        for (std::int64_t j = 0; j < p.n; ++j) {
          Number sum = 0;
          for (std::int64_t l = 0; l < p.k; ++l)
            sum += times(op(p.transa,
                            a.host[item * p.stride_a + (ta ? i * p.lda + l : l * p.lda + i)]),
                         op(p.transb,
                            b.host[item * p.stride_b + (tb ? l * p.ldb + j : j * p.ldb + l)])) *
                   scales_of(i, j, l);
          const std::int64_t at = item * p.stride_c + j * p.ldc + i % outputs;
          sum = alpha * scales.host[0] * scales.host[4] * sum + beta * addend.host[at];
          if (biased) sum += bias.host[i];
          if (relu) sum = std::max(sum.real(), 0.0);
          if (smooth) sum = gelu(sum.real());
          wanted[at] = i < outputs ? sum * scales.host[8] : gate(wanted[at].real(), sum.real());
        }
    return c.device_holds(wanted, smooth || gated ? 0x1p-8 : 0);
  }
};
