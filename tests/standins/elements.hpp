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
#include <vector>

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

// Each number of a product's two matrices, read just once.
struct Factors {
  std::int64_t k;
  std::vector<Number> left, right;

  template <class Left, class Right>
  Factors(std::int64_t m, std::int64_t n, std::int64_t length, Left of_row, Right of_column)
      : k(length) {
    for (std::int64_t i = 0; i < m * k; ++i) left.push_back(of_row(i / k, i % k));
    for (std::int64_t i = 0; i < n * k; ++i) right.push_back(of_column(i / k, i % k));
  }

  Number sum(std::int64_t row, std::int64_t column) const {
    const Number *x = left.data() + row * k, *y = right.data() + column * k;
    Number total = 0;
    for (std::int64_t l = 0; l < k; ++l) total += times(x[l], y[l]);
    return total;
  }
};

inline double gelu(double x) {
  return x / 2 * (1 + std::tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)));
}
