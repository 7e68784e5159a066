// HIP's headers and types.

#include <hip/hip_fp16.h>
#include <hip/hip_runtime_api.h>
#include <hipblaslt/hipblaslt.h>
#include <rocblas/rocblas.h>

#include <hipblaslt/hipblaslt-ext.hpp>
#ifdef __HIPCC__  // a host compiler cannot read these
#include <hip/hip_bf16.h>
#include <hip/hip_fp8.h>
#endif

// One program may hold both vendors' launchers.
#define GEMM_TUNED_LAUNCHER v3_hip

namespace gemm_tuned {
inline namespace GEMM_TUNED_LAUNCHER {
namespace detail {

using Stream = hipStream_t;
using LtHandle = hipblasLtHandle_t;
using FloatComplex = hipFloatComplex;
using DoubleComplex = hipDoubleComplex;

template <class T>
constexpr std::optional<Type> vendor_type_of() {
  using std::is_same_v;
  if (is_same_v<T, __half> || is_same_v<T, rocblas_half> || is_same_v<T, hipblasLtHalf>) {
    return Type::fp16;
  }
  if (is_same_v<T, hip_bfloat16> || is_same_v<T, rocblas_bfloat16>) return Type::bf16;
  if (is_same_v<T, hipblaslt_f8>) return Type::fp8_e4m3;
  if (is_same_v<T, hipblaslt_bf8>) return Type::fp8_e5m2;
  if (is_same_v<T, hipblaslt_f8_fnuz>) return Type::fp8_e4m3_fnuz;
  if (is_same_v<T, hipblaslt_bf8_fnuz>) return Type::fp8_e5m2_fnuz;
  if (is_same_v<T, rocblas_float_complex>) return Type::complex64;
  if (is_same_v<T, rocblas_double_complex>) return Type::complex128;
#ifdef __HIPCC__
  if (is_same_v<T, __hip_bfloat16>) return Type::bf16;
  if (is_same_v<T, __hip_fp8_e4m3>) return Type::fp8_e4m3;
  if (is_same_v<T, __hip_fp8_e5m2>) return Type::fp8_e5m2;
  if (is_same_v<T, __hip_fp8_e4m3_fnuz>) return Type::fp8_e4m3_fnuz;
  if (is_same_v<T, __hip_fp8_e5m2_fnuz>) return Type::fp8_e5m2_fnuz;
#endif
  return std::nullopt;
}

}  // namespace detail
}  // namespace GEMM_TUNED_LAUNCHER
}  // namespace gemm_tuned
