// How plans reach cuBLASLt. Functions that return a bool say whether they succeeded.

namespace detail {

class Layout {
 public:
  bool create(cudaDataType_t type, std::int64_t ld, std::int64_t batch, std::int64_t stride) {
    cublasLtMatrixLayout_t raw = nullptr;
    if (cublasLtMatrixLayoutCreate(&raw, type, 1, 1, ld)) return false;
    handle_.reset(raw);
    rows_ = cols_ = 1;
    return set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(batch)) &&
           set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stride);
  }

  // `op` of the matrix is to have this shape. It takes nanoseconds, so one layout serves an
  // interval.
  bool reshape(char op, std::int64_t rows, std::int64_t cols) {
    if (op != 'N') std::swap(rows, cols);
    return update(CUBLASLT_MATRIX_LAYOUT_ROWS, rows_, rows) &&
           update(CUBLASLT_MATRIX_LAYOUT_COLS, cols_, cols);
  }

  cublasLtMatrixLayout_t get() const { return handle_.get(); }

 private:
  template <class T>
  bool set(cublasLtMatrixLayoutAttribute_t what, T value) {
    return !cublasLtMatrixLayoutSetAttribute(get(), what, &value, sizeof value);
  }

  bool update(cublasLtMatrixLayoutAttribute_t what, std::int64_t& now, std::int64_t wanted) {
    if (now != wanted && set(what, wanted)) now = wanted;
    return now == wanted;
  }

  Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy> handle_;
  std::int64_t rows_ = 0, cols_ = 0;
};

// A problem described to cuBLASLt, and an algorithm for it. Calls may differ in their token count.
class Matmul {
 public:
  // Rebuilds a stored algorithm, and asks the library whether it still runs the problem.
  bool pin(cublasLtHandle_t lt, const Problem& p, const Plan& plan) {
    cublasLtMatmulHeuristicResult_t check{};
    const bool pinned =
        describe(p, 256) &&
        !cublasLtMatmulAlgoInit(lt, compute_type(p), scale_type(p), data_type(p.a_dtype()),
                                data_type(p.dtype), addend_type(p), data_type(p.out_dtype),
                                plan.algo, &algo_) &&
        configure<std::uint32_t>(CUBLASLT_ALGO_CONFIG_TILE_ID, plan.tile) &&
        configure<std::int32_t>(CUBLASLT_ALGO_CONFIG_SPLITK_NUM, plan.split_k) &&
        configure<std::uint32_t>(CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, plan.reduction) &&
        configure<std::uint32_t>(CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING, plan.swizzle) &&
        configure<std::uint32_t>(CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, plan.option) &&
        configure<std::uint32_t>(CUBLASLT_ALGO_CONFIG_STAGES_ID, plan.stages) &&
        configure<std::uint16_t>(CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID, plan.inner_shape) &&
        configure<std::uint16_t>(CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, plan.cluster) &&
        !cublasLtMatmulAlgoCheck(lt, desc_.get(), a_.get(), b_.get(), c_.get(), d_.get(), &algo_,
                                 &check) &&
        !check.state;
    workspace_bytes_ = check.workspaceSize;
    if (pinned) alignment_ = ask_alignment();
    return pinned;
  }

  // Takes the library's first suggestion that sums in the accumulator's type, or that does not
  // split K at all.
  bool pick(cublasLtHandle_t lt, const Problem& p, std::uint32_t alignment,
            std::uint64_t workspace_bytes, bool unsplit, Stream stream) {
    // An output that is wider than the inputs is still aligned to its own numbers.
    const auto of_output = std::max(alignment, static_cast<std::uint32_t>(bytes_of(p.out_dtype)));
    cublasLtMatmulPreference_t raw = nullptr;
    if (!describe(p, of_output) || cublasLtMatmulPreferenceCreate(&raw)) return false;
    const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference(raw);
    const auto prefer = [raw](cublasLtMatmulPreferenceAttributes_t what, auto value) {
      return !cublasLtMatmulPreferenceSetAttribute(raw, what, &value, sizeof value);
    };
    const std::uint32_t reductions =
        unsplit ? CUBLASLT_REDUCTION_SCHEME_NONE : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    std::array<cublasLtMatmulHeuristicResult_t, 8> results{};
    int count = 0;
    if (!prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes) ||
        !prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, reductions) ||
        !prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment) ||
        !prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment) ||
        !prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, of_output) ||
        !prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, of_output) ||
        suggest(stream, lt, desc_.get(), a_.get(), b_.get(), c_.get(), d_.get(), raw,
                unsplit ? static_cast<int>(results.size()) : 1, results.data(), &count)) {
      return false;
    }
    return std::any_of(results.begin(), results.begin() + count, [&](const auto& result) {
      algo_ = result.algo;
      alignment_ = ask_alignment();
      return !unsplit || !splits_k();
    });
  }

  std::size_t workspace_bytes() const { return workspace_bytes_; }

  std::uint32_t alignment() const { return alignment_; }

  Status run(cublasLtHandle_t lt, const Call& call, Workspace workspace, cudaStream_t stream) {
    if (!reshape(call.problem) || !point(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias_, call.bias) ||
        !point(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, scale_a_, call.scale_a) ||
        !point(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, scale_b_, call.scale_b) ||
        !point(CUBLASLT_MATMUL_DESC_D_SCALE_POINTER, scale_c_, call.scale_c)) {
      return checked(CUBLAS_STATUS_INVALID_VALUE);
    }
    const Stored alpha(call.alpha, call.problem), beta(call.beta, call.problem);
    return checked(cublasLtMatmul(lt, desc_.get(), &alpha, call.a, a_.get(), call.b, b_.get(),
                                  &beta, addend(call), c_.get(), call.output(), d_.get(), &algo_,
                                  workspace.data, workspace.bytes, stream));
  }

 private:
  // From cuBLAS 13.5.1 to 13.6.0, a query that names no stream spoils the capture of a blocking
  // one.
  template <class... Query>
  static cublasStatus_t suggest([[maybe_unused]] Stream stream, Query... query) {
#ifdef __ELF__
    const auto for_stream = &cublasLtMatmulAlgoGetHeuristicForStream;
    if (for_stream && cublasLtGetVersion() >= 130501) return for_stream(query..., stream);
#endif
    return cublasLtMatmulAlgoGetHeuristic(query...);
  }

  bool describe(const Problem& p, std::uintptr_t alignment) {
    cublasLtMatmulDesc_t raw = nullptr;
    if (cublasLtMatmulDescCreate(&raw, compute_type(p), scale_type(p))) return false;
    desc_.reset(raw);
    // Checks and heuristics read the bias's alignment from its address, and nothing else.
    const auto* like_bias = reinterpret_cast<const void*>(alignment);
    return set<std::int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, operation(p.transa)) &&
           set<std::int32_t>(CUBLASLT_MATMUL_DESC_TRANSB, operation(p.transb)) &&
           set<std::uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue(p.epilogue)) &&
           (!has_bias(p.epilogue) ||
            (set<std::int32_t>(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, data_type(bias_type(p))) &&
             point(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias_, like_bias))) &&
           (!p.is_quantised() || describe_scales(p)) &&
           a_.create(data_type(p.a_dtype()), p.lda, p.batch, p.stride_a) &&
           b_.create(data_type(p.dtype), p.ldb, p.batch, p.stride_b) &&
           c_.create(addend_type(p), p.ldc, p.batch, p.stride_c) &&
           d_.create(data_type(p.out_dtype), p.ldc, p.batch, p.stride_c) && reshape(p);
  }

  // By number, so that headers from before 12.9 will do. 12.8 takes any mode without complaint, so
  // only the version tells.
  bool describe_scales(const Problem& p) {
    if (cublasLtGetVersion() < 120900) return false;
    constexpr int a_scale_mode = 31, b_scale_mode = 32, outer_vec = 3, vec128 = 4, blk128x128 = 5;
    const bool by_block = p.format().depth != 0;
    const auto* like_scales = reinterpret_cast<const void*>(std::uintptr_t{256});
    return set<std::int32_t>(cublasLtMatmulDescAttributes_t(a_scale_mode),
                             by_block ? blk128x128 : outer_vec) &&
           set<std::int32_t>(cublasLtMatmulDescAttributes_t(b_scale_mode),
                             by_block ? vec128 : outer_vec) &&
           point(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, scale_a_, like_scales) &&
           point(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, scale_b_, like_scales);
  }

  bool reshape(const Problem& p) {
    return a_.reshape(p.transa, p.m, p.k) && b_.reshape(p.transb, p.k, p.n) &&
           c_.reshape('N', p.m, p.n) && d_.reshape('N', p.m, p.n);
  }

  template <class T>
  bool set(cublasLtMatmulDescAttributes_t what, T value) {
    return !cublasLtMatmulDescSetAttribute(desc_.get(), what, &value, sizeof value);
  }

  bool point(cublasLtMatmulDescAttributes_t what, const void*& now, const void* wanted) {
    if (now != wanted && set(what, wanted)) now = wanted;
    return now == wanted;
  }

  template <class Width>
  bool configure(cublasLtMatmulAlgoConfigAttributes_t what, int setting) {
    const auto value = static_cast<Width>(setting);
    return !cublasLtMatmulAlgoConfigSetAttribute(&algo_, what, &value, sizeof value);
  }

  std::uint32_t ask_alignment() const {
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

  bool splits_k() const {
    std::int32_t parts = 0;
    std::size_t written = 0;
    return cublasLtMatmulAlgoConfigGetAttribute(&algo_, CUBLASLT_ALGO_CONFIG_SPLITK_NUM, &parts,
                                                sizeof parts, &written) ||
           (parts != 0 && parts != 1);
  }

  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> desc_;
  Layout a_, b_, c_, d_;
  const void *bias_ = nullptr, *scale_a_ = nullptr, *scale_b_ = nullptr, *scale_c_ = nullptr;
  cublasLtMatmulAlgo_t algo_{};
  std::size_t workspace_bytes_ = 0;
  std::uint32_t alignment_ = 256;
};

}  // namespace detail
