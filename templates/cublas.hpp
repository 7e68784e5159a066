// How plans reach cuBLAS and cuBLASLt. Nothing in `detail` is public.

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <memory>
#include <string>
#include <type_traits>

namespace gemm_tuned {
inline namespace v1 {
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

struct Call {
  Problem problem;
  double alpha, beta;
  const void *a, *b;
  void* c;
};

struct Workspace {
  void* data = nullptr;
  std::size_t bytes = 0;
};

inline cudaDataType_t data_type(Type type) {
  switch (type) {
    case Type::fp16: return CUDA_R_16F;
    case Type::bf16: return CUDA_R_16BF;
    case Type::fp64: return CUDA_R_64F;
    default: return CUDA_R_32F;
  }
}

inline cudaDataType_t scale_type(Type type) { return type == Type::fp64 ? CUDA_R_64F : CUDA_R_32F; }

inline cublasComputeType_t compute_type(Type type) {
  if (type == Type::fp64) return CUBLAS_COMPUTE_64F;
  return type == Type::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

inline cublasOperation_t operation(char op) { return op == 'N' ? CUBLAS_OP_N : CUBLAS_OP_T; }

// alpha or beta, in the type in which the library reads it.
class Scalar {
 public:
  explicit Scalar(double value) : wide_(value), narrow_(static_cast<float>(value)) {}
  const void* as(Type type) const {
    return type == Type::fp64 ? static_cast<const void*>(&wide_) : &narrow_;
  }

 private:
  double wide_;
  float narrow_;
};

// The largest power of two, up to 256, that divides all three addresses.
inline std::uint32_t alignment_of(const Call& call) {
  const auto address = [](const void* pointer) {
    return reinterpret_cast<std::uintptr_t>(pointer);
  };
  const std::uintptr_t bits = address(call.a) | address(call.b) | address(call.c) | 256;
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
  const Scalar alpha(call.alpha), beta(call.beta);
  const auto in = data_type(p.dtype), out = data_type(p.out_dtype);
  const auto algo = static_cast<cublasGemmAlgo_t>(algo_id);
  const auto i32 = [](std::int64_t size) { return static_cast<int>(size); };
  if (p.batch == 1) {
    return cublasGemmEx(handle, operation(p.transa), operation(p.transb), i32(p.m), i32(p.n),
                        i32(p.k), alpha.as(p.dtype), call.a, in, i32(p.lda), call.b, in, i32(p.ldb),
                        beta.as(p.dtype), call.c, out, i32(p.ldc), compute_type(p.dtype), algo);
  }
  return cublasGemmStridedBatchedEx(handle, operation(p.transa), operation(p.transb), i32(p.m),
                                    i32(p.n), i32(p.k), alpha.as(p.dtype), call.a, in, i32(p.lda),
                                    p.stride_a, call.b, in, i32(p.ldb), p.stride_b,
                                    beta.as(p.dtype), call.c, out, i32(p.ldc), p.stride_c,
                                    i32(p.batch), compute_type(p.dtype), algo);
}

// One problem described to cuBLASLt, and an algorithm for it. Functions say if they succeeded.
class Matmul {
 public:
  // Rebuilds a stored algorithm, and asks the library whether it still runs the problem.
  bool pin(cublasLtHandle_t lt, const Problem& p, const Plan& plan) {
    const auto in = data_type(p.dtype), out = data_type(p.out_dtype);
    cublasLtMatmulHeuristicResult_t check{};
    const bool pinned =
        describe(p) &&
        !cublasLtMatmulAlgoInit(lt, compute_type(p.dtype), scale_type(p.dtype), in, in, out, out,
                                plan.algo, &algo_) &&
        configure<std::uint32_t>(CUBLASLT_ALGO_CONFIG_TILE_ID, plan.tile) &&
        configure<std::int32_t>(CUBLASLT_ALGO_CONFIG_SPLITK_NUM, plan.split_k) &&
        configure<std::uint32_t>(CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, plan.reduction) &&
        configure<std::uint32_t>(CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING, plan.swizzle) &&
        configure<std::uint32_t>(CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, plan.option) &&
        configure<std::uint32_t>(CUBLASLT_ALGO_CONFIG_STAGES_ID, plan.stages) &&
        configure<std::uint16_t>(CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID, plan.inner_shape) &&
        configure<std::uint16_t>(CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, plan.cluster) &&
        !cublasLtMatmulAlgoCheck(lt, desc_.get(), a_.get(), b_.get(), c_.get(), c_.get(), &algo_,
                                 &check) &&
        !check.state;
    workspace_bytes_ = check.workspaceSize;
    return pinned;
  }

  // Takes the library's first suggestion that does not split K.
  bool pick_unsplit(cublasLtHandle_t lt, const Call& call, Workspace workspace) {
    cublasLtMatmulPreference_t raw = nullptr;
    if (!describe(call.problem) || cublasLtMatmulPreferenceCreate(&raw)) return false;
    const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference(raw);
    const auto prefer = [raw](cublasLtMatmulPreferenceAttributes_t what, auto value) {
      return !cublasLtMatmulPreferenceSetAttribute(raw, what, &value, sizeof value);
    };
    const std::uint32_t alignment = alignment_of(call);
    std::array<cublasLtMatmulHeuristicResult_t, 8> results{};
    int count = 0;
    if (!prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{workspace.bytes}) ||
        !prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{0}) ||
        !prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment) ||
        !prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment) ||
        !prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment) ||
        !prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment) ||
        cublasLtMatmulAlgoGetHeuristic(lt, desc_.get(), a_.get(), b_.get(), c_.get(), c_.get(), raw,
                                       static_cast<int>(results.size()), results.data(), &count)) {
      return false;
    }
    return std::any_of(results.begin(), results.begin() + count, [this](const auto& result) {
      algo_ = result.algo;
      std::int32_t split_k = 0;
      std::size_t written = 0;
      return !cublasLtMatmulAlgoConfigGetAttribute(&algo_, CUBLASLT_ALGO_CONFIG_SPLITK_NUM,
                                                   &split_k, sizeof split_k, &written) &&
             (split_k == 0 || split_k == 1);
    });
  }

  std::size_t workspace_bytes() const { return workspace_bytes_; }

  std::uint32_t alignment() const {
    std::uint32_t most = 1;
    for (const auto matrix :
         {CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_A_BYTES, CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_C_BYTES, CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_D_BYTES}) {
      std::uint32_t bytes = 0;
      std::size_t written = 0;
      if (cublasLtMatmulAlgoCapGetAttribute(&algo_, matrix, &bytes, sizeof bytes, &written)) {
        return 256;
      }
      most = std::max(most, bytes);
    }
    return most;
  }

  cublasStatus_t run(cublasLtHandle_t lt, const Call& call, Workspace workspace,
                     cudaStream_t stream) const {
    const Scalar alpha(call.alpha), beta(call.beta);
    const Type type = call.problem.dtype;
    return cublasLtMatmul(lt, desc_.get(), alpha.as(type), call.a, a_.get(), call.b, b_.get(),
                          beta.as(type), call.c, c_.get(), call.c, c_.get(), &algo_, workspace.data,
                          workspace.bytes, stream);
  }

 private:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  bool describe(const Problem& p) {
    cublasLtMatmulDesc_t raw = nullptr;
    if (cublasLtMatmulDescCreate(&raw, compute_type(p.dtype), scale_type(p.dtype))) return false;
    desc_.reset(raw);
    const std::int32_t transa = operation(p.transa), transb = operation(p.transb);
    const bool na = p.transa == 'N', nb = p.transb == 'N';
    a_ = layout(p.dtype, na ? p.m : p.k, na ? p.k : p.m, p.lda, p.batch, p.stride_a);
    b_ = layout(p.dtype, nb ? p.k : p.n, nb ? p.n : p.k, p.ldb, p.batch, p.stride_b);
    c_ = layout(p.out_dtype, p.m, p.n, p.ldc, p.batch, p.stride_c);
    return a_ && b_ && c_ &&
           !cublasLtMatmulDescSetAttribute(raw, CUBLASLT_MATMUL_DESC_TRANSA, &transa, 4) &&
           !cublasLtMatmulDescSetAttribute(raw, CUBLASLT_MATMUL_DESC_TRANSB, &transb, 4);
  }

  static Layout layout(Type type, std::int64_t rows, std::int64_t cols, std::int64_t ld,
                       std::int64_t batch, std::int64_t stride) {
    cublasLtMatrixLayout_t raw = nullptr;
    if (cublasLtMatrixLayoutCreate(&raw, data_type(type), static_cast<std::uint64_t>(rows),
                                   static_cast<std::uint64_t>(cols), ld)) {
      return nullptr;
    }
    Layout owned(raw);
    const auto set = [raw](cublasLtMatrixLayoutAttribute_t what, auto value) {
      return !cublasLtMatrixLayoutSetAttribute(raw, what, &value, sizeof value);
    };
    if (!set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(batch)) ||
        !set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stride)) {
      owned.reset();
    }
    return owned;
  }

  template <class Width>
  bool configure(cublasLtMatmulAlgoConfigAttributes_t what, int setting) {
    const auto value = static_cast<Width>(setting);
    return !cublasLtMatmulAlgoConfigSetAttribute(&algo_, what, &value, sizeof value);
  }

  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> desc_;
  Layout a_, b_, c_;
  cublasLtMatmulAlgo_t algo_{};
  std::size_t workspace_bytes_ = 0;
};

}  // namespace detail
}  // namespace v1
}  // namespace gemm_tuned
