// Elements of any type in host memory, as complex doubles.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <library_types.h>

#include <cmath>
#include <complex>
#include <cstdint>

using Number = std::complex<double>;

// Calls `use` with a value of the C++ type.
template <class Use>
auto with_type(cudaDataType type, Use use) {
  switch (type) {
    case CUDA_R_16F: return use(__half{});
    case CUDA_R_16BF: return use(__nv_bfloat16{});
    case CUDA_R_64F: return use(double{});
    case CUDA_R_8F_E4M3: return use(__nv_fp8_e4m3{});
    case CUDA_R_8F_E5M2: return use(__nv_fp8_e5m2{});
    case CUDA_R_8I: return use(std::int8_t{});
    case CUDA_R_32I: return use(std::int32_t{});
    case CUDA_C_32F: return use(std::complex<float>{});
    case CUDA_C_64F: return use(Number{});
    default: return use(float{});
  }
}

template <class T>
constexpr bool has_parts = std::is_same_v<T, Number> || std::is_same_v<T, std::complex<float>>;

inline Number read_element(cudaDataType type, const void* data, std::int64_t index) {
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

inline void write_element(cudaDataType type, void* data, std::int64_t index, Number value) {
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
