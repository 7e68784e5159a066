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
  // A matrix has no imaginary parts if they are all zero.
  struct Parts {
    std::vector<double> real, imaginary;

    template <class Read>
    Parts(std::int64_t lines, std::int64_t k, Read read) : real(lines * k) {
      for (std::int64_t i = 0, at = 0; i < lines; ++i)
        for (std::int64_t l = 0; l < k; ++l, ++at) {
          const Number value = read(i, l);
          real[at] = value.real();
          if (value.imag() != 0) imaginary.resize(lines * k), imaginary[at] = value.imag();
        }
    }
  };

  std::int64_t k;
  Parts left, right;

  template <class Left, class Right>
  Factors(std::int64_t m, std::int64_t n, std::int64_t length, Left of_row, Right of_column)
      : k(length), left(m, k, of_row), right(n, k, of_column) {}

  Number sum(std::int64_t row, std::int64_t column) const {
    const auto of = [&](const std::vector<double>& x, const std::vector<double>& y) {
      return x.empty() || y.empty() ? 0 : dot(&x[row * k], &y[column * k], k);
    };
    return {of(left.real, right.real) - of(left.imaginary, right.imaginary),
            of(left.real, right.imaginary) + of(left.imaginary, right.real)};
  }

  // Most of a check's time is spent here, on the vectors above and on no memory of the caller's.
  [[gnu::noinline, gnu::optimize("O2"), gnu::no_sanitize("address", "thread", "undefined")]]
  static double dot(const double* x, const double* y, std::int64_t k) {
    double a = 0, b = 0, c = 0, d = 0;
    for (; k >= 4; k -= 4, x += 4, y += 4)
      a += x[0] * y[0], b += x[1] * y[1], c += x[2] * y[2], d += x[3] * y[3];
    while (k--) a += *x++ * *y++;
    return a + b + c + d;
  }
};

inline double gelu(double x) {
  return x / 2 * (1 + std::tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)));
}
