// How calls are spelt to CUDA and cuBLAS. rocblas.hpp gives the context the same under HIP.

namespace detail {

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

// What beta scales. The library refuses to be given an FP8 output as that, even where beta is 0.
inline const void* addend(const Call& call) {
  return call.residual ? call.residual : is_fp8(call.problem.out_dtype) ? nullptr : call.c;
}

inline cudaDataType_t scale_type(const Problem& p) { return data_type(accumulator(p)); }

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
    default: break;  // a gate never reaches the library
  }
  return CUBLASLT_EPILOGUE_DEFAULT;
}

inline Status checked(cudaError_t error) {
  return error ? Status{Code::library_error, cudaGetErrorString(error)} : Status{};
}

inline Status checked(cublasStatus_t status) {
  return status ? Status{Code::library_error, cublasGetStatusString(status)} : Status{};
}

inline Status allocate(void** data, std::size_t bytes) { return checked(cudaMalloc(data, bytes)); }
using Allocation = Owned<void*, cudaFree>;

// Why the libraries must not be given this problem, or null.
constexpr const char* unsupported(const Problem& p) {
  return is_fnuz(p.dtype) ? "the FNUZ types are AMD's" : nullptr;
}

// cuBLASLt can be asked about any problem, and refuses those that it cannot run.
constexpr const char* beyond_lt(const Problem&, std::string_view) { return nullptr; }

class Libraries {
 public:
  static constexpr const char* name = "cuBLAS";
  static constexpr int default_algo = CUBLAS_GEMM_DEFAULT;
  static constexpr std::uint32_t min_alignment = 16;  // wide loads need this much
  static constexpr bool can_keep_k_whole = true;

  // The version is the one that is loaded, which need not be the one whose headers were compiled.
  Status open(Identity& here) {
    int device = 0;
    cudaDeviceProp card{};
    if (const cudaError_t error = cudaGetDevice(&device)) return checked(error);
    if (const cudaError_t error = cudaGetDeviceProperties(&card, device)) return checked(error);
    const std::size_t version = cublasLtGetVersion();
    here = {card.name, "sm_" + std::to_string(10 * card.major + card.minor),
            card.multiProcessorCount,
            std::to_string(version / 10000) + "." + std::to_string(version / 100 % 100) + "." +
                std::to_string(version % 100)};
    // These change what the library runs, so a table holds only where they are as in tuning.
    for (const char* variable :
         {"NVIDIA_TF32_OVERRIDE", "CUBLAS_EMULATE_SINGLE_PRECISION",
          "CUBLAS_EMULATE_DOUBLE_PRECISION", "CUBLAS_EMULATION_STRATEGY",
          "CUBLAS_FIXEDPOINT_EMULATION_MANTISSA_BIT_COUNT", "CUBLAS_BATCH_INVARIANCE_FLAGS"}) {
      const char* value = std::getenv(variable);
      if (value && *value) here.version += std::string(" + ") + variable + "=" + value;
    }

    cublasHandle_t blas = nullptr;
    if (const cublasStatus_t error = cublasCreate(&blas)) return checked(error);
    blas_.reset(blas);
    cublasLtHandle_t lt = nullptr;
    if (const cublasStatus_t error = cublasLtCreate(&lt)) return checked(error);
    lt_.reset(lt);
    return {};
  }

  Status use(Stream stream, Workspace workspace) {
    // Setting the stream resets the workspace.
    if (const cublasStatus_t error = cublasSetStream(blas_.get(), stream)) return checked(error);
    return checked(cublasSetWorkspace(blas_.get(), workspace.data, workspace.bytes));
  }

  LtHandle lt() const { return lt_.get(); }

  Status gemm_ex(const Call& call, int algo_id) {
    const Problem& p = call.problem;
    const Stored alpha(call.alpha, p), beta(call.beta, p);
    const auto in = data_type(p.dtype), out = data_type(p.out_dtype);
    const auto algo = static_cast<cublasGemmAlgo_t>(algo_id);
    const auto i32 = [](std::int64_t size) { return static_cast<int>(size); };
    if (p.batch == 1) {
      return checked(cublasGemmEx(blas_.get(), operation(p.transa), operation(p.transb), i32(p.m),
                                  i32(p.n), i32(p.k), &alpha, call.a, in, i32(p.lda), call.b, in,
                                  i32(p.ldb), &beta, call.output(), out, i32(p.ldc),
                                  compute_type(p), algo));
    }
    return checked(cublasGemmStridedBatchedEx(
        blas_.get(), operation(p.transa), operation(p.transb), i32(p.m), i32(p.n), i32(p.k), &alpha,
        call.a, in, i32(p.lda), p.stride_a, call.b, in, i32(p.ldb), p.stride_b, &beta,
        call.output(), out, i32(p.ldc), p.stride_c, i32(p.batch), compute_type(p), algo));
  }

 private:
  Owned<cublasHandle_t, cublasDestroy> blas_;
  Owned<cublasLtHandle_t, cublasLtDestroy> lt_;
};

}  // namespace detail
