// Elements of any type in host memory, as complex doubles.
#pragma once

#ifdef __HIP_PLATFORM_AMD__
#include "hip_elements.hpp"
#else
#include "cuda_elements.hpp"
#endif

#include <cmath>
#include <complex>
#include <cstdint>

using Number = std::complex<double>;

template <class T>
constexpr bool has_parts = std::is_same_v<T, Number> || std::is_same_v<T, std::complex<float>>;

inline Number read_element(DataType type, const void* data, std::int64_t index) {
  return with_type(type, [&](auto zero) {
    using T = decltype(zero);
    const T value = static_cast<const T*>(data)[index];
    if constexpr (has_parts<T> || std::is_arithmetic_v<T>) {
      return Number(value);
    } else {
      return Number(float(value));
    }
  });
}

inline void write_element(DataType type, void* data, std::int64_t index, Number value) {
  with_type(type, [&](auto zero) {
    using T = decltype(zero);
    if constexpr (has_parts<T>) {
      static_cast<T*>(data)[index] = T(value);
    } else {
      static_cast<T*>(data)[index] = T(value.real());
    }
  });
}

// The operator guards against NaN, and is slow.
inline Number times(Number x, Number y) {
  return {x.real() * y.real() - x.imag() * y.imag(), x.real() * y.imag() + x.imag() * y.real()};
}

inline double gelu(double x) {
  return x / 2 * (1 + std::tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)));
}
