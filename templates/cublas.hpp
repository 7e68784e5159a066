// How calls are spelt to cuBLAS. Nothing in `detail` is public.

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <complex>
#include <memory>
#include <string>
#include <type_traits>

namespace gemm_tuned {
inline namespace v1 {

// alpha or beta: any real number, or for complex types any complex one.
struct Scalar {
  double real, imag;

  constexpr Scalar(double re, double im = 0) : real(re), imag(im) {}
  template <class T>
  constexpr Scalar(std::complex<T> z) : Scalar(z.real(), z.imag()) {}
  constexpr Scalar(cuFloatComplex z) : Scalar(z.x, z.y) {}
  constexpr Scalar(cuDoubleComplex z) : Scalar(z.x, z.y) {}
};

namespace detail {

template <auto destroy>
struct Deleter {
  template <class T>
  void operator()(T* handle) const {
    destroy(handle);
  }
};
template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Deleter<destroy>>;

constexpr bool is_fp8(Type type) { return type == Type::fp8_e4m3 || type == Type::fp8_e5m2; }

struct Call {
  Problem problem;
  Scalar alpha, beta;
  const void *a, *b;
  void* c;
  const void *bias = nullptr, *residual = nullptr;
  const void *scale_a = nullptr, *scale_b = nullptr, *scale_c = nullptr;

  // What beta scales. The library refuses to be given an FP8 output as that, even where beta is 0.
  const void* addend() const {
    return residual ? residual : is_fp8(problem.out_dtype) ? nullptr : c;
  }
};

struct Workspace {
  void* data = nullptr;
  std::size_t bytes = 0;
};

constexpr bool is_complex(Type type) { return type == Type::complex64 || type == Type::complex128; }

constexpr bool has_bias(Epilogue e) {
  return e == Epilogue::bias || e == Epilogue::bias_relu || e == Epilogue::bias_gelu;
}

// Whether cublasGemmEx can express it.
constexpr bool is_classic(const Problem& p) {
  return p.epilogue == Epilogue::none && !p.residual && !is_fp8(p.dtype);
}

// The output's type, but FP8 products take only a 16-bit bias.
constexpr Type bias_type(const Problem& p) {
  return is_fp8(p.dtype) && p.out_dtype != Type::fp16 ? Type::bf16 : p.out_dtype;
}

inline cudaDataType_t data_type(Type type) {
  switch (type) {
    case Type::fp16: return CUDA_R_16F;
    case Type::bf16: return CUDA_R_16BF;
    case Type::fp64: return CUDA_R_64F;
    case Type::fp8_e4m3: return CUDA_R_8F_E4M3;
    case Type::fp8_e5m2: return CUDA_R_8F_E5M2;
    case Type::int8: return CUDA_R_8I;
    case Type::int32: return CUDA_R_32I;
    case Type::complex64: return CUDA_C_32F;
    case Type::complex128: return CUDA_C_64F;
    default: return CUDA_R_32F;
  }
}

inline cudaDataType_t addend_type(const Problem& p) {
  return is_fp8(p.out_dtype) ? CUDA_R_16BF : data_type(p.out_dtype);
}

inline cudaDataType_t scale_type(const Problem& p) {
  const Type out = p.out_dtype;
  return out == Type::fp64 || out == Type::int32 || is_complex(out) ? data_type(out) : CUDA_R_32F;
}

inline cublasComputeType_t compute_type(const Problem& p) {
  if (p.dtype == Type::fp64 || p.dtype == Type::complex128) return CUBLAS_COMPUTE_64F;
  if (p.out_dtype == Type::int32) return CUBLAS_COMPUTE_32I;
  return p.dtype == Type::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

inline cublasOperation_t operation(char op) {
  return op == 'N' ? CUBLAS_OP_N : op == 'T' ? CUBLAS_OP_T : CUBLAS_OP_C;
}

inline cublasLtEpilogue_t epilogue(Epilogue e) {
  switch (e) {
    case Epilogue::bias: return CUBLASLT_EPILOGUE_BIAS;
    case Epilogue::relu: return CUBLASLT_EPILOGUE_RELU;
    case Epilogue::gelu: return CUBLASLT_EPILOGUE_GELU;
    case Epilogue::bias_relu: return CUBLASLT_EPILOGUE_RELU_BIAS;
    case Epilogue::bias_gelu: return CUBLASLT_EPILOGUE_GELU_BIAS;
    default: return CUBLASLT_EPILOGUE_DEFAULT;
  }
}

// A scalar in the type in which the library reads it. A real type ignores the second number.
union Stored {
  cuDoubleComplex wide;
  cuFloatComplex narrow;
  std::int32_t whole;

  Stored(Scalar value, const Problem& p) {
    if (compute_type(p) == CUBLAS_COMPUTE_64F) {
      wide = {value.real, value.imag};
    } else if (compute_type(p) == CUBLAS_COMPUTE_32I) {
      whole = static_cast<std::int32_t>(value.real);
    } else {
      narrow = {static_cast<float>(value.real), static_cast<float>(value.imag)};
    }
  }
};

// The largest power of two, up to 256, that divides every matrix's and vector's address.
inline std::uint32_t alignment_of(const Call& call) {
  std::uintptr_t bits = 256;
  for (const void* pointer :
       {call.a, call.b, static_cast<const void*>(call.c), call.bias, call.residual}) {
    bits |= reinterpret_cast<std::uintptr_t>(pointer);
  }
  return static_cast<std::uint32_t>(bits & (~bits + 1));
}

// The version that is loaded, which need not be the one whose headers were compiled.
inline std::string loaded_version() {
  const std::size_t version = cublasLtGetVersion();
  return std::to_string(version / 10000) + "." + std::to_string(version / 100 % 100) + "." +
         std::to_string(version % 100);
}

inline cublasStatus_t gemm_ex(cublasHandle_t handle, const Call& call, int algo_id) {
  const Problem& p = call.problem;
  const Stored alpha(call.alpha, p), beta(call.beta, p);
  const auto in = data_type(p.dtype), out = data_type(p.out_dtype);
  const auto algo = static_cast<cublasGemmAlgo_t>(algo_id);
  const auto i32 = [](std::int64_t size) { return static_cast<int>(size); };
  if (p.batch == 1) {
    return cublasGemmEx(handle, operation(p.transa), operation(p.transb), i32(p.m), i32(p.n),
                        i32(p.k), &alpha, call.a, in, i32(p.lda), call.b, in, i32(p.ldb), &beta,
                        call.c, out, i32(p.ldc), compute_type(p), algo);
  }
  return cublasGemmStridedBatchedEx(handle, operation(p.transa), operation(p.transb), i32(p.m),
                                    i32(p.n), i32(p.k), &alpha, call.a, in, i32(p.lda), p.stride_a,
                                    call.b, in, i32(p.ldb), p.stride_b, &beta, call.c, out,
                                    i32(p.ldc), p.stride_c, i32(p.batch), compute_type(p), algo);
}

}  // namespace detail
}  // namespace v1
}  // namespace gemm_tuned
