// Random 4-bit weights, packed as docs/quantised.md says, by code that shares nothing with `pack`.
#pragma once

#include "buffer.hpp"

struct Nibbles {
  using Type = gemm_tuned::Type;

  const gemm_tuned::Problem p;
  const long offset;
  // In the order of the enum, from int4_g32 on.
  const int format = int(p.quantization) - int(gemm_tuned::Quantization::int4_g32);
  const bool is_mx = format == 8, is_nv = format == 9, floats = format >= 8,
             has_zeros = format / 4 == 1;
  const std::int64_t group = is_nv ? 16 : format % 4 == 3 ? p.k : 32 << format % 4;

  Buffer packed{Type::int8, p.m * p.k / 2, 0, offset};
  Buffer stored_scales{is_mx ? Type::int8 : p.dtype, p.m * p.k / group, 1, 0};
  Buffer with_row_scales{Type::int8, p.m * (p.k / 16 + 4), 0, 0};
  Buffer zeros{Type::int8, p.m * p.k / group, 0, offset};

  // Leaves what they stand for in `weights`. If they are `small`, that is at most 1.
  Nibbles(const gemm_tuned::Problem& problem, long elements, bool small,
          std::vector<Number>& weights)
      : p(problem), offset(elements) {
    std::minstd_rand random;
    std::vector<std::uint8_t> bytes(packed.host.size());
    for (Number& zero : zeros.host) zero = has_zeros ? 1 + random() % 14 : 8;
    for (std::int64_t i = 0; i < p.m * p.k; ++i) {
      const int zero = zeros.host[i / group].real(),
                near = floats ? random() % 2 * 8 + random() % 3 : zero - 1 + random() % 3;
      const int bits = small ? near : random() % 16, l = i % 32,
                place = l % 8 / 2 * 8 + l % 2 * 4 + l / 8;
      bytes[(i - l + place) / 2] |= bits << place % 2 * 4;
      const double e2m1[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
      const Number number = floats ? e2m1[bits % 8] * (bits < 8 ? 1 : -1) : bits - zero;
      weights[i] = number * (stored_scales.host[i / group] == 0.0 ? 1 : 0.5);
    }
    // In NVFP4, odd rows have a scale of 1/2 and even rows of 1/4, which the others make up for.
    auto next = with_row_scales.host.begin();
    for (std::int64_t row = 0; is_nv && row < p.m; ++row) {
      for (std::int64_t i = row * p.k / 16; i < (row + 1) * p.k / 16; ++i)
        *next++ = 0x48 - 8 * (row % 2 + (stored_scales.host[i] != 0.0));
      for (const int byte : {0, 0, row % 2 ? 0 : -128, row % 2 ? 0x3f : 0x3e}) *next++ = byte;
    }
    with_row_scales.upload();
    for (Number& scale : stored_scales.host)
      scale = is_mx ? 127 - (scale != 0.0) : scale == 0.0 ? 1 : 0.5;
    for (std::size_t i = 0; i < bytes.size(); ++i) packed.host[i] = std::int8_t(bytes[i]);
    packed.upload(), stored_scales.upload(), zeros.upload();
  }

  const void* scales() const { return (is_nv ? with_row_scales : stored_scales).device; }
  const std::uint8_t* zero_points() const {
    return has_zeros ? (const std::uint8_t*)zeros.device : nullptr;
  }
};
