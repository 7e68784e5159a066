// Lets a program that is written for CUDA build under HIP too.
#pragma once

#include "../standins/elements.hpp"
#include "gemm_tuned.hpp"

#ifdef GEMM_TUNED_HIP

using bf16 = hip_bfloat16;
using cuComplex = hipComplex;
using cudaStream_t = hipStream_t;
using cudaGraph_t = hipGraph_t;
using cudaGraphExec_t = hipGraphExec_t;
#define cudaMalloc (void)hipMalloc
#define cudaFree (void)hipFree
#define cudaMemcpy (void)hipMemcpy
#define cudaMemcpyHostToDevice hipMemcpyHostToDevice
#define cudaMemcpyDeviceToHost hipMemcpyDeviceToHost
#define cudaDeviceSynchronize (void)hipDeviceSynchronize
#define cudaStreamCreateWithFlags (void)hipStreamCreateWithFlags
#define cudaStreamNonBlocking hipStreamNonBlocking
#define cudaStreamBeginCapture (void)hipStreamBeginCapture
#define cudaStreamCaptureModeGlobal hipStreamCaptureModeGlobal
#define cudaStreamEndCapture hipStreamEndCapture
#define cudaGraphInstantiate hipGraphInstantiateWithFlags
#define cudaGraphLaunch hipGraphLaunch

// Calls `use` with e4m3 and e5m2, of each kind.
template <class Use>
void with_fp8(Use use) {
  use(hipblaslt_f8{}, hipblaslt_bf8{}), use(hipblaslt_f8_fnuz{}, hipblaslt_bf8_fnuz{});
}

inline constexpr DataType data_types[] = {
    HIP_R_16F,     HIP_R_16BF,         HIP_R_32F,         HIP_R_32F, HIP_R_64F,
    HIP_R_8F_E4M3, HIP_R_8F_E5M2,      HIP_R_8I,          HIP_R_32I, HIP_C_32F,
    HIP_C_64F,     HIP_R_8F_E4M3_FNUZ, HIP_R_8F_E5M2_FNUZ};

#else

using bf16 = __nv_bfloat16;

template <class Use>
void with_fp8(Use use) {
  use(__nv_fp8_e4m3{}, __nv_fp8_e5m2{});
}

inline constexpr DataType data_types[] = {CUDA_R_16F, CUDA_R_16BF,    CUDA_R_32F,     CUDA_R_32F,
                                          CUDA_R_64F, CUDA_R_8F_E4M3, CUDA_R_8F_E5M2, CUDA_R_8I,
                                          CUDA_R_32I, CUDA_C_32F,     CUDA_C_64F};

#endif
