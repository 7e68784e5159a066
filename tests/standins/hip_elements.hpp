// The C++ type behind each hipDataType. A host compiler gets no arithmetic from AMD's headers.
#pragma once

#include <hip/hip_runtime_api.h>
#include <hip/library_types.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>

enum class Top { infinities, one_nan, fnuz };  // what the last exponent, or the sign alone, means

template <class Bits, int E, int M, Top top>
struct Minifloat {
  static constexpr int sign = 1 << (E + M), bias = (1 << (E - 1)) - (top != Top::fnuz);
  static constexpr int largest = sign - 1 - (top == Top::infinities ? 1 << M : top == Top::one_nan);
  Bits bits = 0;

  Minifloat() = default;

  // The nearest, with ties to the even one. It saturates.
  explicit Minifloat(double value) {
    if (std::isnan(value)) {
      bits = top == Top::fnuz ? sign : sign - 1;
      return;
    }
    int below = 0;
    for (int step = sign / 2; step > 0; step /= 2) {
      if (below + step <= largest && size(below + step) <= std::abs(value)) below += step;
    }
    const double past_middle = 2 * std::abs(value) - size(below) - size(below + 1);
    const int code =
        below + (below < largest && (past_middle > 0 || (past_middle == 0 && below % 2)));
    bits = code | (value < 0 && code ? sign : 0);
  }

  explicit operator float() const {
    if ((bits & (sign - 1)) > largest || (top == Top::fnuz && bits == sign)) return NAN;
    return bits & sign ? -size(bits - sign) : size(bits);
  }

  static double size(int code) {
    const int exponent = code >> M;
    return std::ldexp(code % (1 << M) + (exponent ? 1 << M : 0), std::max(exponent, 1) - bias - M);
  }
};

using DataType = hipDataType;

// Calls `use` with a value of the C++ type.
template <class Use>
auto with_type(DataType type, Use use) {
  switch (type) {
    case HIP_R_16F: return use(Minifloat<std::uint16_t, 5, 10, Top::infinities>{});
    case HIP_R_16BF: return use(Minifloat<std::uint16_t, 8, 7, Top::infinities>{});
    case HIP_R_64F: return use(double{});
    case HIP_R_8F_E4M3: return use(Minifloat<std::uint8_t, 4, 3, Top::one_nan>{});
    case HIP_R_8F_E5M2: return use(Minifloat<std::uint8_t, 5, 2, Top::infinities>{});
    case HIP_R_8F_E4M3_FNUZ: return use(Minifloat<std::uint8_t, 4, 3, Top::fnuz>{});
    case HIP_R_8F_E5M2_FNUZ: return use(Minifloat<std::uint8_t, 5, 2, Top::fnuz>{});
    case HIP_R_8I: return use(std::int8_t{});
    case HIP_R_32I: return use(std::int32_t{});
    case HIP_C_32F: return use(std::complex<float>{});
    case HIP_C_64F: return use(std::complex<double>{});
    default: return use(float{});
  }
}
