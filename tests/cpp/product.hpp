// One call's operands on the device, and what the host makes of them in double precision.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "buffer.hpp"
#include "nibbles.hpp"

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

  const bool four_bits = gemm_tuned::detail::bits_of(p.a_dtype()) == 4;

  Buffer a{four_bits ? Type::fp32 : p.a_dtype(),
           extent(ta ? p.k : p.m, ta ? p.m : p.k, p.lda, p.stride_a), limit, offset};
  Buffer b{p.dtype, extent(tb ? p.n : p.k, tb ? p.k : p.n, p.ldb, p.stride_b), limit, offset};
  Buffer c{p.out_dtype, extent(outputs, p.n + spare_rows, p.ldc, p.stride_c), limit, offset};
  Buffer residual{p.out_dtype, std::int64_t(c.host.size()), 4, offset};
  Buffer bias{fp8 && p.out_dtype != Type::fp16 ? Type::bf16 : p.out_dtype, p.m, 4, offset};
  Buffer scales{Type::fp32, 9, 0, 0};  // 16 bytes apart
  Buffer weight_scales{Type::fp32, ((p.m - 1) / scale_rows + 1) * blocks, 1, 0};
  Buffer x_scales{Type::fp32, p.n * blocks, 1, 0};
  std::optional<Nibbles> nibbles;

  Product(const gemm_tuned::Problem& problem, long elements, long spare = 0)
      : p(problem), offset(elements), spare_rows(spare) {
    if (!fp8) scales.host.assign(9, 1);
    if (fp8) scales.host[0] = 0.25, scales.host[4] = 2, scales.host[8] = fp8_out ? 0.125 : 1;
    scales.upload();
    for (Number& scale : weight_scales.host)
      scale = quantised && !four_bits && scale != 0.0 ? 0.5 : 1;
    for (Number& scale : x_scales.host) scale = quantised && x_is_fp8 && scale != 0.0 ? 0.5 : 1;
    weight_scales.upload(), x_scales.upload();
    if (four_bits) nibbles.emplace(p, offset, limit == 1, a.host);
    if (!p.quantize_inputs) return;
    // With a peak in each block, x rounds without loss. int8's meet weights of 0, which keeps the
    // product small.
    const bool whole = p.a_dtype() == Type::int8;
    for (std::int64_t l = 0; l < p.k; l += 128) {
      for (std::int64_t token = 0; token < p.n; ++token)
        b.host[token * p.ldb + l] = whole ? 127 : 7;
      for (std::int64_t row = 0; whole && row < p.m; ++row) a.host[row * p.lda + l] = 0;
    }
    a.upload(), b.upload();
  }

  std::int64_t extent(std::int64_t rows, std::int64_t cols, std::int64_t ld,
                      std::int64_t stride) const {
    return (p.batch - 1) * stride + (cols - 1) * ld + rows;
  }

  const float* scale(int which) const {
    return (which < 2 ? fp8 : fp8_out) ? reinterpret_cast<const float*>(scales.device) + 4 * which
                                       : nullptr;
  }

  Factors factors_of(std::int64_t item) const {
    const auto op = [](char which, Number x) { return which == 'C' ? std::conj(x) : x; };
    const auto left = [&](std::int64_t i, std::int64_t l) {
      return op(p.transa, a.host[item * p.stride_a + (ta ? i * p.lda + l : l * p.lda + i)]) *
             weight_scales.host[i / scale_rows * blocks + by_block * l / 128].real();
    };
    const auto right = [&](std::int64_t j, std::int64_t l) {
      return op(p.transb, b.host[item * p.stride_b + (tb ? l * p.ldb + j : j * p.ldb + l)]) *
             x_scales.host[j * blocks + by_block * l / 128].real();
    };
    return {p.m, p.n, p.k, left, right};
  }

  double gate(double left, double up) const {
    const auto swish = [](double x, double slope) { return x / (1 + std::exp(-slope * x)); };
    if (const double most = p.gate_limit)
      left = std::min(left, most), up = std::clamp(up, -most, most);
    if (p.epilogue == Epilogue::geglu || p.epilogue == Epilogue::bias_geglu) return gelu(left) * up;
    if (p.epilogue == Epilogue::swiglu || p.epilogue == Epilogue::bias_swiglu)
      return swish(left, 1) * up;
    return swish(std::min(left, 7.0), 1.702) * (std::clamp(up, -7.0, 7.0) + 1);
  }

  bool wrote_spare_rows() const {
    return !c.device_holds(c.host, 0, c.host.size() - spare_rows * p.ldc);
  }

  bool is_right(Number alpha, Number beta, const Buffer& addend) const {
    std::vector<Number> wanted(c.host.begin(), c.host.end() - spare_rows * p.ldc);
    for (std::int64_t item = 0; item < p.batch; ++item) {
      const Factors factors = factors_of(item);
      for (std::int64_t i = 0; i < p.m; ++i)
        for (std::int64_t j = 0; j < p.n; ++j) {
          Number sum = factors.sum(i, j);
          const std::int64_t at = item * p.stride_c + j * p.ldc + i % outputs;
          sum = alpha * scales.host[0] * scales.host[4] * sum + beta * addend.host[at];
          if (biased) sum += bias.host[i];
          if (relu) sum = std::max(sum.real(), 0.0);
          if (smooth) sum = gelu(sum.real());
          wanted[at] = i < outputs ? sum * scales.host[8] : gate(wanted[at].real(), sum.real());
        }
    }
    return c.device_holds(wanted, smooth || gated ? 0x1p-8 : 0);
  }
};
