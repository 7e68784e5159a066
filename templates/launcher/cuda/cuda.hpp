// CUDA's headers and types.

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime_api.h>

// cuBLAS 13.5.1 has this. It is weak, so that a program may be built and run with any two versions.
#ifdef __ELF__
extern "C" __attribute__((weak)) cublasStatus_t cublasLtMatmulAlgoGetHeuristicForStream(
    cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
    cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatmulPreference_t, int,
    cublasLtMatmulHeuristicResult_t[], int*, cudaStream_t);
#endif

// One program may hold both vendors' launchers.
#define GEMM_TUNED_LAUNCHER v3_cuda

namespace gemm_tuned {
inline namespace GEMM_TUNED_LAUNCHER {
namespace detail {

using Stream = cudaStream_t;
using LtHandle = cublasLtHandle_t;
using FloatComplex = cuFloatComplex;
using DoubleComplex = cuDoubleComplex;

template <class T>
constexpr std::optional<Type> vendor_type_of() {
  if (std::is_same_v<T, __half>) return Type::fp16;
  if (std::is_same_v<T, __nv_bfloat16>) return Type::bf16;
  if (std::is_same_v<T, __nv_fp8_e4m3>) return Type::fp8_e4m3;
  if (std::is_same_v<T, __nv_fp8_e5m2>) return Type::fp8_e5m2;
  return std::nullopt;
}

}  // namespace detail
}  // namespace GEMM_TUNED_LAUNCHER
}  // namespace gemm_tuned
