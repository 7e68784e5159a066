// How calls are spelt to HIP and rocBLAS. cublas.hpp gives the context the same under CUDA.

namespace detail {

inline Status checked(hipError_t error) {
  return error ? Status{Code::library_error, hipGetErrorString(error)} : Status{};
}

inline Status checked(rocblas_status status) {
  return status ? Status{Code::library_error, rocblas_status_to_string(status)} : Status{};
}

inline Status checked(hipblasStatus_t status) {
  return status ? Status{Code::library_error, "hipBLASLt refused the call"} : Status{};
}

inline Status allocate(void** data, std::size_t bytes) { return checked(hipMalloc(data, bytes)); }
using Allocation = Owned<void*, hipFree>;

// An address for arguments that must not be null, and are never read.
inline void* nowhere() { return reinterpret_cast<void*>(std::uintptr_t{256}); }

// Why the libraries must not be given this problem, or null.
constexpr const char* unsupported(const Problem& p) {
  if (p.experts) return "experts need generated kernels, which are CUDA";
  if (p.is_quantised()) return "quantised weights need generated kernels, which are CUDA";
  if (p.dtype == Type::int8 && p.out_dtype != Type::int32) {
    return "ROCm multiplies int8 only into int32";
  }
  return is_complex(p.dtype) && !is_classic(p)
             ? "epilogues and residuals need hipBLASLt, which has no complex types"
             : nullptr;
}

// What hipBLASLt must not be asked on this card, or null. How it would refuse is not documented.
constexpr const char* beyond_lt(const Problem& p, std::string_view architecture) {
  const auto is = [architecture](std::string_view start) {
    return architecture.substr(0, start.size()) == start;
  };
  if (is_classic(p)) return nullptr;
  if (is("gfx8") || is("gfx10") || (is("gfx90") && !is("gfx908") && !is("gfx90a"))) {
    return "epilogues, residuals and FP8 need hipBLASLt, which does not run on this card";
  }
  if (!is_fp8(p.dtype)) return nullptr;
  if (is("gfx90") || is("gfx11")) return "this card has no FP8";
  return is_fnuz(p.dtype) != is("gfx942") ? "this card has another kind of FP8, with other bits"
                                          : nullptr;
}

inline rocblas_datatype rocblas_type(Type type) {
  switch (type) {
    case Type::fp16: return rocblas_datatype_f16_r;
    case Type::bf16: return rocblas_datatype_bf16_r;
    case Type::fp64: return rocblas_datatype_f64_r;
    case Type::int8: return rocblas_datatype_i8_r;
    case Type::int32: return rocblas_datatype_i32_r;
    case Type::complex64: return rocblas_datatype_f32_c;
    case Type::complex128: return rocblas_datatype_f64_c;
    default: return rocblas_datatype_f32_r;
  }
}

inline rocblas_operation rocblas_op(char op) {
  if (op == 'N') return rocblas_operation_none;
  return op == 'T' ? rocblas_operation_transpose : rocblas_operation_conjugate_transpose;
}

class Libraries {
 public:
  static constexpr const char* name = "rocBLAS";
  static constexpr int default_algo = 0;
  // Neither library says what alignment a solution needs, or how it treats K.
  static constexpr std::uint32_t min_alignment = 256;  // what it was checked with
  static constexpr bool can_keep_k_whole = false;

  // The device is asked first: with none, hipblasLtCreate would end the process.
  Status open(Identity& here) {
    int count = 0, device = 0;
    hipDeviceProp_t card{};
    if (const hipError_t error = hipGetDeviceCount(&count)) return checked(error);
    if (const hipError_t error = hipGetDevice(&device)) return checked(error);
    if (const hipError_t error = hipGetDeviceProperties(&card, device)) return checked(error);
    const std::string features = card.gcnArchName;
    here = {card.name, features.substr(0, features.find(':')), card.multiProcessorCount, ""};

    rocblas_handle blas = nullptr;
    if (const rocblas_status error = rocblas_create_handle(&blas)) return checked(error);
    blas_.reset(blas);
    if (const auto error = rocblas_set_atomics_mode(blas, rocblas_atomics_not_allowed)) {
      return checked(error);
    }
    hipblasLtHandle_t lt = nullptr;
    if (const hipblasStatus_t error = hipblasLtCreate(&lt)) return checked(error);
    lt_.reset(lt);
    return read_builds(here.version);
  }

  Status use(Stream stream, Workspace workspace) {
    if (const auto error = rocblas_set_stream(blas_.get(), stream)) return checked(error);
    // Given no workspace it would allocate one, so it is given a byte, in which nothing fits.
    if (workspace.bytes == 0) workspace = {nowhere(), 1};
    return checked(rocblas_set_workspace(blas_.get(), workspace.data, workspace.bytes));
  }

  LtHandle lt() const { return lt_.get(); }

  Status gemm_ex(const Call& call, int index) {
    const Problem& p = call.problem;
    const auto math = p.dtype == Type::tf32 ? rocblas_xf32_xdl_math_op : rocblas_default_math;
    if (const auto error = rocblas_set_math_mode(blas_.get(), math)) return checked(error);
    const Stored alpha(call.alpha, p), beta(call.beta, p);
    const auto in = rocblas_type(p.dtype), out = rocblas_type(p.out_dtype);
    const auto compute = rocblas_type(accumulator(p));
    const auto transa = rocblas_op(p.transa), transb = rocblas_op(p.transb);
    const auto algo = index ? rocblas_gemm_algo_solution_index : rocblas_gemm_algo_standard;
    const auto i32 = [](std::int64_t size) { return static_cast<rocblas_int>(size); };
    if (p.batch == 1) {
      return checked(rocblas_gemm_ex(blas_.get(), transa, transb, i32(p.m), i32(p.n), i32(p.k),
                                     &alpha, call.a, in, i32(p.lda), call.b, in, i32(p.ldb), &beta,
                                     call.c, out, i32(p.ldc), call.output(), out, i32(p.ldc),
                                     compute, algo, index, rocblas_gemm_flags_none));
    }
    return checked(rocblas_gemm_strided_batched_ex(
        blas_.get(), transa, transb, i32(p.m), i32(p.n), i32(p.k), &alpha, call.a, in, i32(p.lda),
        p.stride_a, call.b, in, i32(p.ldb), p.stride_b, &beta, call.c, out, i32(p.ldc), p.stride_c,
        call.output(), out, i32(p.ldc), p.stride_c, i32(p.batch), compute, algo, index,
        rocblas_gemm_flags_none));
  }

 private:
  // Those that are loaded, with whatever else changes the meaning of an index.
  Status read_builds(std::string& text) const {
    char rocblas[256] = {}, commit[256] = {};
    int lt = 0;
    if (const auto error = rocblas_get_version_string(rocblas, sizeof rocblas))
      return checked(error);
    if (const auto error = hipblasLtGetVersion(lt_.get(), &lt)) return checked(error);
    if (const auto error = hipblasLtGetGitRevision(lt_.get(), commit)) return checked(error);
    // Each version ends in its commit, if that is known.
    const auto trimmed = [](std::string x) { return x.erase(x.find_last_not_of('.') + 1); };
    text = trimmed(rocblas) + " + hipBLASLt " +
           trimmed(std::to_string(lt / 100000) + "." + std::to_string(lt / 100 % 1000) + "." +
                   std::to_string(lt % 100) + "." + commit);
    if (const char* value = std::getenv("ROCBLAS_USE_HIPBLASLT")) {
      text += *value == '1' ? " + ROCBLAS_USE_HIPBLASLT=1" : " + ROCBLAS_USE_HIPBLASLT=0";
    }
    for (const char* variable : {"ROCBLAS_TENSILE_LIBPATH", "HIPBLASLT_TENSILE_LIBPATH"}) {
      if (std::getenv(variable)) text += std::string(" + ") + variable;
    }
    return {};
  }

  Owned<rocblas_handle, rocblas_destroy_handle> blas_;
  Owned<hipblasLtHandle_t, hipblasLtDestroy> lt_;
};

struct Launcher {
  const char* open(const Launch&, const Kernels&) { return "generated kernels are CUDA"; }
  Status start(const Launch&, std::int64_t, void**, Stream) const {
    return checked(hipErrorNotSupported);
  }
};

}  // namespace detail
