// How plans reach hipBLASLt. Functions that return a bool say whether they succeeded.

namespace detail {

inline hipDataType data_type(Type type) {
  switch (type) {
    case Type::fp16: return HIP_R_16F;
    case Type::bf16: return HIP_R_16BF;
    case Type::fp64: return HIP_R_64F;
    case Type::fp8_e4m3: return HIP_R_8F_E4M3;
    case Type::fp8_e5m2: return HIP_R_8F_E5M2;
    case Type::fp8_e4m3_fnuz: return HIP_R_8F_E4M3_FNUZ;
    case Type::fp8_e5m2_fnuz: return HIP_R_8F_E5M2_FNUZ;
    case Type::int8: return HIP_R_8I;
    case Type::int32: return HIP_R_32I;
    default: return HIP_R_32F;
  }
}

inline hipblasComputeType_t compute_type(const Problem& p) {
  if (p.dtype == Type::fp64) return HIPBLAS_COMPUTE_64F;
  if (p.out_dtype == Type::int32) return HIPBLAS_COMPUTE_32I;
  return p.dtype == Type::tf32 ? HIPBLAS_COMPUTE_32F_FAST_TF32 : HIPBLAS_COMPUTE_32F;
}

inline hipblasOperation_t operation(char op) { return op == 'N' ? HIPBLAS_OP_N : HIPBLAS_OP_T; }

inline hipblasLtEpilogue_t epilogue(Epilogue e) {
  switch (e) {
    case Epilogue::bias: return HIPBLASLT_EPILOGUE_BIAS;
    case Epilogue::relu: return HIPBLASLT_EPILOGUE_RELU;
    case Epilogue::gelu: return HIPBLASLT_EPILOGUE_GELU;
    case Epilogue::bias_relu: return HIPBLASLT_EPILOGUE_RELU_BIAS;
    case Epilogue::bias_gelu: return HIPBLASLT_EPILOGUE_GELU_BIAS;
    default: break;  // a gate never reaches the library
  }
  return HIPBLASLT_EPILOGUE_DEFAULT;
}

// A problem described to hipBLASLt, and a solution for it. Calls may differ in their token count.
class Matmul {
 public:
  // Finds a stored solution, and asks the library whether it still runs the problem.
  bool pin(LtHandle lt, const Problem& p, const Plan& plan) {
    std::vector<int> indices{plan.algo};
    std::vector<hipblasLtMatmulHeuristicResult_t> found;
    // It may succeed and find nothing.
    if (!describe(p) || hipblaslt_ext::getAlgosFromIndex(lt, indices, found) || found.size() != 1 ||
        hipblaslt_ext::getIndexFromAlgo(found[0].algo) != plan.algo) {
      return false;
    }
    algo_ = found[0].algo;
    const std::optional<std::size_t> bytes = needs(lt, p);
    workspace_bytes_ = bytes.value_or(0);
    return bytes.has_value();
  }

  // Takes the library's first suggestion. None is known not to split K.
  bool pick(LtHandle lt, const Problem& p, std::uint32_t, std::uint64_t bytes, bool unsplit,
            Stream) {
    hipblasLtMatmulPreference_t raw = nullptr;
    if (unsplit || !describe(p) || hipblasLtMatmulPreferenceCreate(&raw)) return false;
    const Owned<hipblasLtMatmulPreference_t, hipblasLtMatmulPreferenceDestroy> preference(raw);
    hipblasLtMatmulHeuristicResult_t result{};
    int count = 0;
    if (hipblasLtMatmulPreferenceSetAttribute(raw, HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                              &bytes, sizeof bytes) ||
        hipblasLtMatmulAlgoGetHeuristic(lt, desc_.get(), a_.get(), b_.get(), c_.get(), c_.get(),
                                        raw, 1, &result, &count) ||
        count < 1 || result.state) {
      return false;
    }
    algo_ = result.algo;
    needs_[{p.n, p.k}] = 0;  // it was chosen to fit
    return true;
  }

  std::size_t workspace_bytes() const { return workspace_bytes_; }

  std::uint32_t alignment() const { return 1; }

  Status run(LtHandle lt, const Call& call, Workspace workspace, Stream stream) {
    const Problem& p = call.problem;
    const std::optional<std::size_t> bytes = reshape(p) ? needs(lt, p) : std::nullopt;
    if (!bytes || *bytes > workspace.bytes ||
        !point(p, call.bias, call.scale_a, call.scale_b, call.scale_c)) {
      return checked(HIPBLAS_STATUS_NOT_SUPPORTED);
    }
    const Stored alpha(call.alpha, p), beta(call.beta, p);
    return checked(hipblasLtMatmul(lt, desc_.get(), &alpha, call.a, a_.get(), call.b, b_.get(),
                                   &beta, call.residual ? call.residual : call.c, c_.get(), call.output(),
                                   c_.get(), &algo_, workspace.data, workspace.bytes, stream));
  }

 private:
  using Layout = Owned<hipblasLtMatrixLayout_t, hipblasLtMatrixLayoutDestroy>;
  using Sizes = std::pair<std::int64_t, std::int64_t>;  // n and k, one of which counts tokens

  // The workspace at these sizes, or nothing if the solution cannot run them. A launch does not
  // check, so each token count is asked about once.
  std::optional<std::size_t> needs(LtHandle lt, const Problem& p) {
    const auto [known, is_new] = needs_.try_emplace({p.n, p.k});
    if (!is_new) return known->second;
    const Stored alpha(1, p), beta(p.accumulate, p);
    std::size_t bytes = 0;
    if (point(p, nowhere(), nowhere(), nowhere(), nowhere()) &&
        !hipblaslt_ext::matmulIsAlgoSupported(lt, desc_.get(), &alpha, a_.get(), b_.get(), &beta,
                                              c_.get(), c_.get(), algo_, bytes)) {
      known->second = bytes;
    }
    return known->second;
  }

  bool describe(const Problem& p) {
    hipblasLtMatmulDesc_t raw = nullptr;
    if (hipblasLtMatmulDescCreate(&raw, compute_type(p), data_type(accumulator(p)))) return false;
    desc_.reset(raw);
    return set<std::int32_t>(HIPBLASLT_MATMUL_DESC_TRANSA, operation(p.transa)) &&
           set<std::int32_t>(HIPBLASLT_MATMUL_DESC_TRANSB, operation(p.transb)) &&
           set<std::uint32_t>(HIPBLASLT_MATMUL_DESC_EPILOGUE, epilogue(p.epilogue)) &&
           (!has_bias(p.epilogue) ||
            set<std::int32_t>(HIPBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, data_type(bias_type(p)))) &&
           point(p, nowhere(), nowhere(), nowhere(), nowhere()) && reshape(p);
  }

  // Setting a scale, even to null, asks for the solutions that scale, so only FP8 does.
  bool point(const Problem& p, const void* bias, const void* a, const void* b, const void* d) {
    return (!has_bias(p.epilogue) || set(HIPBLASLT_MATMUL_DESC_BIAS_POINTER, bias)) &&
           (!is_fp8(p.dtype) || (set(HIPBLASLT_MATMUL_DESC_A_SCALE_POINTER, a) &&
                                 set(HIPBLASLT_MATMUL_DESC_B_SCALE_POINTER, b))) &&
           (!is_fp8(p.out_dtype) || set(HIPBLASLT_MATMUL_DESC_D_SCALE_POINTER, d));
  }

  template <class T>
  bool set(hipblasLtMatmulDescAttributes_t what, T value) {
    return !hipblasLtMatmulDescSetAttribute(desc_.get(), what, &value, sizeof value);
  }

  bool reshape(const Problem& p) {
    if (sizes_ == Sizes{p.n, p.k}) return true;
    a_ = layout(p.a_dtype(), p.transa, p.m, p.k, p.lda, p.batch, p.stride_a);
    b_ = layout(p.dtype, p.transb, p.k, p.n, p.ldb, p.batch, p.stride_b);
    c_ = layout(p.out_dtype, 'N', p.m, p.n, p.ldc, p.batch, p.stride_c);
    sizes_ = a_ && b_ && c_ ? Sizes{p.n, p.k} : Sizes{};
    return sizes_ != Sizes{};
  }

  // `op` of the matrix has these rows and columns.
  static Layout layout(Type type, char op, std::uint64_t rows, std::uint64_t cols, std::int64_t ld,
                       std::int64_t batch, std::int64_t stride) {
    if (op != 'N') std::swap(rows, cols);
    hipblasLtMatrixLayout_t raw = nullptr;
    if (hipblasLtMatrixLayoutCreate(&raw, data_type(type), rows, cols, ld)) return nullptr;
    Layout made(raw);
    const auto give = [raw](hipblasLtMatrixLayoutAttribute_t what, auto value) {
      return !hipblasLtMatrixLayoutSetAttribute(raw, what, &value, sizeof value);
    };
    const bool complete =
        give(HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(batch)) &&
        give(HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stride);
    return complete ? std::move(made) : nullptr;
  }

  Owned<hipblasLtMatmulDesc_t, hipblasLtMatmulDescDestroy> desc_;
  Layout a_, b_, c_;
  Sizes sizes_;
  hipblasLtMatmulAlgo_t algo_;
  std::map<Sizes, std::optional<std::size_t>> needs_;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace detail
