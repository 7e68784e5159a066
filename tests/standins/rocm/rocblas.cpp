// A rocBLAS on the CPU. STANDIN_EMPTY empties its list, STANDIN_WRONG_DEFAULT spoils its default,
// and STANDIN_RETIRED names a solution that no longer launches.
#define ROCBLAS_BETA_FEATURES_API
#include <rocblas/rocblas.h>

#include <algorithm>

#include "standin.hpp"

// The header has macros of these names, for callers that pass an older list of arguments.
#undef rocblas_gemm_ex
#undef rocblas_gemm_strided_batched_ex

struct _rocblas_handle {
  bool has_workspace = false;
  rocblas_math_mode math = rocblas_default_math;
};

namespace {

constexpr int padding = 3;
// The fastest that is right has a negative index, and all that are faster are faulty.
const Solution solutions[] = {{5, 900},
                              {-13, 200, Fault::drops_tail_of_k},
                              {-12, 700},
                              {-14, 100, Fault::fails},
                              {-15, 50, Fault::does_nothing},
                              {-16, 1200}};

hipDataType hip_type(rocblas_datatype type) {
  switch (type) {
    case rocblas_datatype_f16_r: return HIP_R_16F;
    case rocblas_datatype_bf16_r: return HIP_R_16BF;
    case rocblas_datatype_f32_r: return HIP_R_32F;
    case rocblas_datatype_f64_r: return HIP_R_64F;
    case rocblas_datatype_i8_r: return HIP_R_8I;
    case rocblas_datatype_i32_r: return HIP_R_32I;
    case rocblas_datatype_f32_c: return HIP_C_32F;
    case rocblas_datatype_f64_c: return HIP_C_64F;
    default: return insist(false, "an unknown type"), HIP_R_8U;
  }
}

rocblas_status list(rocblas_int* array, rocblas_int* size) {
  const int count = setting("STANDIN_EMPTY").empty() ? int(std::size(solutions)) : 0;
  if (!array) return *size = count ? count + padding : 0, rocblas_status_success;
  for (int i = 0; i < *size; ++i) array[i] = i < count ? solutions[i].index : 0;
  return rocblas_status_success;
}

}  // namespace

rocblas_status rocblas_create_handle(rocblas_handle* handle) {
  if (!can_allocate()) return rocblas_status_memory_error;
  return *handle = new _rocblas_handle, rocblas_status_success;
}

rocblas_status rocblas_destroy_handle(rocblas_handle handle) {
  return delete handle, rocblas_status_success;
}

rocblas_status rocblas_set_stream(rocblas_handle, hipStream_t) { return rocblas_status_success; }

rocblas_status rocblas_set_atomics_mode(rocblas_handle, rocblas_atomics_mode) {
  return rocblas_status_success;
}

rocblas_status rocblas_set_workspace(rocblas_handle handle, void* data, size_t bytes) {
  return handle->has_workspace = data && bytes, rocblas_status_success;
}

rocblas_status rocblas_set_math_mode(rocblas_handle handle, rocblas_math_mode math) {
  return handle->math = math, rocblas_status_success;
}

rocblas_status rocblas_get_version_string(char* text, size_t size) {
  std::snprintf(text, size, "5.2.0.%s", setting("STANDIN_ROCBLAS_COMMIT").c_str());
  return rocblas_status_success;
}

const char* rocblas_status_to_string(rocblas_status) { return "a stand-in's refusal"; }

rocblas_status rocblas_gemm_strided_batched_ex(
    rocblas_handle handle, rocblas_operation transa, rocblas_operation transb, int m, int n, int k,
    const void* alpha, const void* a, rocblas_datatype a_type, int lda, rocblas_stride stride_a,
    const void* b, rocblas_datatype b_type, int ldb, rocblas_stride stride_b, const void* beta,
    const void* c, rocblas_datatype c_type, int ldc, rocblas_stride stride_c, void* d,
    rocblas_datatype d_type, int ldd, rocblas_stride stride_d, int batch, rocblas_datatype compute,
    rocblas_gemm_algo algo, int32_t index, uint32_t) {
  insist(architecture() != "gfx803", "rocBLAS has no kernels for this card");
  insist(handle->has_workspace, "with no workspace, rocBLAS allocates in the call");
  insist(handle->math == rocblas_default_math || a_type == rocblas_datatype_f32_r,
         "a math mode was left over from another call");
  if (a_type == rocblas_datatype_i8_r && d_type != rocblas_datatype_i32_r) {
    return rocblas_status_not_implemented;
  }
  const bool spoilt = !setting("STANDIN_WRONG_DEFAULT").empty();
  Solution solution{0, 1000, spoilt ? Fault::drops_tail_of_k : Fault::none};
  if (algo == rocblas_gemm_algo_solution_index && index != 0) {
    const auto found = std::find_if(std::begin(solutions), std::end(solutions),
                                    [&](const Solution& x) { return x.index == index; });
    if (found == std::end(solutions) || setting("STANDIN_RETIRED") == std::to_string(index)) {
      return rocblas_status_invalid_value;
    }
    solution = *found;
  }
  const Multiplication product{m,
                               n,
                               k,
                               batch,
                               read_element(hip_type(compute), alpha, 0),
                               read_element(hip_type(compute), beta, 0),
                               {a, hip_type(a_type), transa, lda, stride_a},
                               {b, hip_type(b_type), transb, ldb, stride_b},
                               {c, hip_type(c_type), rocblas_operation_none, ldc, stride_c},
                               {d, hip_type(d_type), rocblas_operation_none, ldd, stride_d}};
  const char* name = handle->math == rocblas_default_math ? "rocblas" : "rocblas xf32";
  const bool ran = product.run(name, solution, [](Number sum, std::int64_t) { return sum; });
  return ran ? rocblas_status_success : rocblas_status_internal_error;
}

rocblas_status rocblas_gemm_ex(rocblas_handle handle, rocblas_operation transa,
                               rocblas_operation transb, int m, int n, int k, const void* alpha,
                               const void* a, rocblas_datatype a_type, int lda, const void* b,
                               rocblas_datatype b_type, int ldb, const void* beta, const void* c,
                               rocblas_datatype c_type, int ldc, void* d, rocblas_datatype d_type,
                               int ldd, rocblas_datatype compute, rocblas_gemm_algo algo,
                               int32_t index, uint32_t flags) {
  return rocblas_gemm_strided_batched_ex(handle, transa, transb, m, n, k, alpha, a, a_type, lda, 0,
                                         b, b_type, ldb, 0, beta, c, c_type, ldc, 0, d, d_type, ldd,
                                         0, 1, compute, algo, index, flags);
}

rocblas_status rocblas_gemm_ex_get_solutions(rocblas_handle, rocblas_operation, rocblas_operation,
                                             int, int, int, const void*, const void*,
                                             rocblas_datatype, int, const void*, rocblas_datatype,
                                             int, const void*, const void*, rocblas_datatype, int,
                                             void*, rocblas_datatype, int, rocblas_datatype,
                                             rocblas_gemm_algo, uint32_t, int* array, int* size) {
  return list(array, size);
}

rocblas_status rocblas_gemm_strided_batched_ex_get_solutions(
    rocblas_handle, rocblas_operation, rocblas_operation, int, int, int, const void*, const void*,
    rocblas_datatype, int, rocblas_stride, const void*, rocblas_datatype, int, rocblas_stride,
    const void*, const void*, rocblas_datatype, int, rocblas_stride, void*, rocblas_datatype, int,
    rocblas_stride, int, rocblas_datatype, rocblas_gemm_algo, uint32_t, int* array, int* size) {
  return list(array, size);
}
