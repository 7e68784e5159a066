// The C++ type behind each cudaDataType.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <library_types.h>

#include <complex>
#include <cstdint>

using DataType = cudaDataType;

// Calls `use` with a value of the C++ type.
template <class Use>
auto with_type(DataType type, Use use) {
  switch (type) {
    case CUDA_R_16F: return use(__half{});
    case CUDA_R_16BF: return use(__nv_bfloat16{});
    case CUDA_R_64F: return use(double{});
    case CUDA_R_8F_E4M3: return use(__nv_fp8_e4m3{});
    case CUDA_R_8F_E5M2: return use(__nv_fp8_e5m2{});
    case CUDA_R_8I: return use(std::int8_t{});
    case CUDA_R_32I: return use(std::int32_t{});
    case CUDA_C_32F: return use(std::complex<float>{});
    case CUDA_C_64F: return use(std::complex<double>{});
    default: return use(float{});
  }
}
