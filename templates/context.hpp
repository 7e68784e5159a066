// The context: finds the table for this GPU and library, and runs each call's plan.

#include <string>
#include <unordered_map>
#include <vector>

namespace gemm_tuned {
inline namespace v1 {

// What a call does when no tuned plan fits it.
enum class Mode {
  prefer,   // runs the default
  require,  // runs nothing, and returns Code::not_tuned
  off,      // every call is a miss, and runs the default
};

enum class Code { ok, bad_argument, not_tuned, no_safe_plan, library_error };

struct Status {
  Code code = Code::ok;
  const char* message = "ok";  // a literal, which outlives the context

  bool ok() const { return code == Code::ok; }
  explicit operator bool() const { return ok(); }
};

struct Match {
  const Table* table = nullptr;  // null if none fits
  std::string reason;

  explicit operator bool() const { return table != nullptr; }
};

struct Explanation {
  const Row* row = nullptr;  // the row whose plan runs; null on a miss
  std::string reason;

  explicit operator bool() const { return row != nullptr; }
};

struct ContextOptions {
  Mode mode = Mode::prefer;
  void* workspace = nullptr;  // borrowed, and aligned to 256 bytes; default: the context's own
  std::size_t workspace_bytes = 0;
};

// Serves one stream at a time, on the device that was current when it was made. Only the
// constructor and `add` allocate device memory, and nothing synchronises but the destructor.
class Context {
 public:
  // With no kernels, a problem that needs one runs its best library plan.
  Context(cudaStream_t stream, const Tables& tables, const ContextOptions& options = {})
      : Context(stream, tables, Kernels{nullptr, 0}, options) {}

  Context(cudaStream_t stream, const Tables& tables, const Kernels& kernels,
          const ContextOptions& options = {})
      : stream_(stream),
        mode_(options.mode),
        borrowed_(options.workspace != nullptr),
        workspace_{options.workspace, options.workspace_bytes},
        first_(tables) {
    status_ = open();
    if (status_) status_ = add(tables, kernels);
  }

  // Whether the constructor succeeded. If it did not, every call returns this.
  Status status() const { return status_; }

  // Takes another config's tables, which must outlive the context.
  Status add(const Tables& tables, const Kernels& kernels = {nullptr, 0}) {
    if (!status_) return status_;
    if (!borrowed_ && tables.workspace_bytes > workspace_.bytes) {
      void* data = nullptr;
      if (const cudaError_t error = cudaMalloc(&data, tables.workspace_bytes))
        return failure(error);
      allocations_.emplace_back(data);  // older ones stay, since a graph may point at them
      workspace_ = {data, tables.workspace_bytes};
    }
    for (const Table& table : tables) {
      for (const Row& row : table.rows) {
        if (row.default_is_wrong) suspects_.push_back(row.problem);
      }
    }
    if (const Match found = match(tables)) {
      for (const Row& row : found.table->rows) prepare(row, kernels, /*same_library=*/true);
    } else {
      unmatched_ = found.reason;
      // Generated kernels owe nothing to the library, so those of this card outlive an upgrade.
      for (const Table& table : tables) {
        if (describe_card(table.target) != card_) continue;
        for (const Row& row : table.rows) prepare(row, kernels, /*same_library=*/false);
      }
    }
    return set_stream(stream_);
  }

  // The old stream's calls must have finished, or be ordered first: they share the workspace.
  Status set_stream(cudaStream_t stream) {
    if (!status_) return status_;
    stream_ = stream;
    // Setting the stream resets the workspace.
    if (const cublasStatus_t error = cublasSetStream(blas_.get(), stream)) return checked(error);
    return checked(cublasSetWorkspace(blas_.get(), workspace_.data, workspace_.bytes));
  }

  void set_mode(Mode mode) { mode_ = mode; }

  // Which table fits this device and the loaded library, or why none does.
  Match match() const { return match(first_); }

  Match match(const Tables& tables) const {
    if (!status_) return {nullptr, status_.message};
    std::string others;
    for (const Table& table : tables) {
      const std::string there = describe(table.target);
      if (there == here_) return {&table, "tuned for " + here_};
      others += (others.empty() ? "; tuned for " : " and ") + there;
    }
    return {nullptr, "no table for " + here_ + others};
  }

  // Row-major y[tokens, out] = x[tokens, in] * transpose(weight).
  template <class X, class W, class Y>
  Status linear(const Linear& layer, std::int64_t tokens, const X* x, const W* weight, Y* y,
                const LinearOptions& options = {}) {
    return run(detail::request(layer, tokens, x, weight, y, options));
  }

  // Column-major C[m, n] = alpha * op(A) * op(B) + beta * C.
  template <class In, class Out>
  Status gemm(char transa, char transb, std::int64_t m, std::int64_t n, std::int64_t k,
              double alpha, const In* a, std::int64_t lda, const In* b, std::int64_t ldb,
              double beta, Out* c, std::int64_t ldc, const GemmOptions& options = {}) {
    return run(
        detail::request(transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, options));
  }

  // The same, for a row's problem or for pointers that have no type.
  Status gemm(const Problem& problem, double alpha, const void* a, const void* b, double beta,
              void* c) {
    return run(detail::request(problem, alpha, a, b, beta, c));
  }

  // Each takes the arguments of a call above, runs nothing, and says what would run and why.
  template <class X, class W, class Y>
  Explanation explain(const Linear& layer, std::int64_t tokens, const X* x, const W* weight, Y* y,
                      const LinearOptions& options = {}) const {
    return account(detail::request(layer, tokens, x, weight, y, options));
  }

  template <class In, class Out>
  Explanation explain(char transa, char transb, std::int64_t m, std::int64_t n, std::int64_t k,
                      double alpha, const In* a, std::int64_t lda, const In* b, std::int64_t ldb,
                      double beta, Out* c, std::int64_t ldc,
                      const GemmOptions& options = {}) const {
    return account(
        detail::request(transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, options));
  }

  Explanation explain(const Problem& problem, double alpha, const void* a, const void* b,
                      double beta, void* c) const {
    return account(detail::request(problem, alpha, a, b, beta, c));
  }

 private:
  // A row of a matching table, ready to run.
  struct Entry {
    const Row* row = nullptr;
    std::optional<detail::Faster> faster;
    detail::Matmul matmul;
    bool accepted = true;          // the library's plan may run
    std::uint32_t alignment = 16;  // wide loads need this much, and plans are timed with it
  };

  struct Choice {
    const Entry* entry;
    const char* miss;  // why there is no entry
    bool faster = false;
  };

  static Status failure(cudaError_t error) {
    return {Code::library_error, cudaGetErrorString(error)};
  }

  static Status checked(cublasStatus_t status) {
    return status ? Status{Code::library_error, cublasGetStatusString(status)} : Status{};
  }

  static std::string describe_card(const Target& target) {
    return std::string(target.device) + " (" + target.architecture + ", " +
           std::to_string(target.sm_count) + " SMs)";
  }

  static std::string describe(const Target& target) {
    return describe_card(target) + " with " + target.library + " " + target.version;
  }

  Status open() {
    if (!borrowed_ && workspace_.bytes != 0) {
      return {Code::bad_argument, "workspace_bytes is the size of `workspace`, which is null"};
    }
    if (reinterpret_cast<std::uintptr_t>(workspace_.data) % 256 != 0) {
      return {Code::bad_argument, "the workspace is not aligned to 256 bytes"};
    }
    int device = 0;
    cudaDeviceProp card{};
    if (const cudaError_t error = cudaGetDevice(&device)) return failure(error);
    if (const cudaError_t error = cudaGetDeviceProperties(&card, device)) return failure(error);
    const std::string architecture = "sm_" + std::to_string(10 * card.major + card.minor);
    const std::string version = detail::loaded_version();
    const Target here{card.name, architecture.c_str(), card.multiProcessorCount, "cuBLAS",
                      version.c_str()};
    card_ = describe_card(here);
    here_ = describe(here);

    cublasHandle_t blas = nullptr;
    if (const cublasStatus_t error = cublasCreate(&blas)) return checked(error);
    blas_.reset(blas);
    cublasLtHandle_t lt = nullptr;
    if (const cublasStatus_t error = cublasLtCreate(&lt)) return checked(error);
    lt_.reset(lt);
    return {};
  }

  void prepare(const Row& row, const Kernels& kernels, bool same_library) {
    auto faster = detail::Faster::prepare(lt_.get(), row, kernels, same_library);
    if (!faster && !same_library) return;
    Entry& entry = entries_[row.problem];
    // Of two configs that share a problem, the first keeps it unless only the second has a kernel.
    if (entry.row && (entry.faster || !faster)) return;
    entry = Entry{};
    entry.row = &row;
    entry.faster = std::move(faster);
    entry.accepted = same_library;
    if (same_library && row.plan.kind == Kind::lt) {
      entry.accepted = entry.matmul.pin(lt_.get(), row.problem, row.plan);
      if (entry.accepted) entry.alignment = std::max(entry.alignment, entry.matmul.alignment());
    }
  }

  Choice choose(const detail::Call& call) const {
    if (mode_ == Mode::off) return {nullptr, "the mode is off"};
    const auto found = entries_.find(call.problem);
    if (found == entries_.end()) {
      return {nullptr, entries_.empty() ? "no table fits this device and library"
                                        : "no row has this problem"};
    }
    const Entry& entry = found->second;
    if (detail::alignment_of(call) < entry.alignment) return {nullptr, "a pointer is misaligned"};
    if (entry.faster && entry.faster->workspace_bytes() <= workspace_.bytes) {
      return {&entry, nullptr, /*faster=*/true};
    }
    if (!entry.accepted) return {nullptr, "the library refuses the stored plan"};
    if (entry.matmul.workspace_bytes() > workspace_.bytes) {
      return {nullptr, "the workspace is too small for the stored plan"};
    }
    return {&entry, nullptr};
  }

  // The default goes wrong in how it splits K, so the same weights are at risk at any token count,
  // stride or target.
  bool default_is_suspect(const Problem& p) const {
    return std::any_of(suspects_.begin(), suspects_.end(), [&p](const Problem& wrong) {
      return wrong.m == p.m && wrong.k == p.k && wrong.dtype == p.dtype &&
             wrong.out_dtype == p.out_dtype;
    });
  }

  Status run(const detail::Request& request) {
    const detail::Call& call = request.call;
    if (!status_) return status_;
    if (request.error) return {Code::bad_argument, request.error};
    if (detail::is_empty(call.problem)) return {};

    const Choice choice = choose(call);
    if (choice.faster) {
      // There is no falling back, since some pieces may already have been added to the output.
      if (choice.entry->faster->run(lt_.get(), call, workspace_, stream_)) return {};
      return {Code::library_error, "a generated kernel or a piece failed to launch"};
    }
    if (choice.entry) {
      const Plan& plan = choice.entry->row->plan;
      const Status status = checked(
          plan.kind == Kind::lt ? choice.entry->matmul.run(lt_.get(), call, workspace_, stream_)
                                : detail::gemm_ex(blas_.get(), call, plan.algo));
      if (status || mode_ == Mode::require) return status;
    } else if (mode_ == Mode::require) {
      return {Code::not_tuned, choice.miss};
    }

    if (!default_is_suspect(call.problem)) {
      return checked(detail::gemm_ex(blas_.get(), call, CUBLAS_GEMM_DEFAULT));
    }
    detail::Matmul unsplit;
    if (!unsplit.pick_unsplit(lt_.get(), call, workspace_)) {
      return {Code::no_safe_plan,
              "the default was found wrong for these weights, and every plan splits K"};
    }
    return checked(unsplit.run(lt_.get(), call, workspace_, stream_));
  }

  Explanation account(const detail::Request& request) const {
    if (!status_) return {nullptr, status_.message};
    if (request.error) return {nullptr, request.error};
    const Problem& p = request.call.problem;
    const Choice choice = choose(request.call);
    if (choice.entry) {
      const Row* row = choice.entry->row;
      const char* what = "the tuned plan runs";
      if (choice.faster) {
        what = row->kernel.name ? "the generated kernel runs" : "the product runs in pieces";
      } else if (row->kernel.name || row->pieces.size() != 0) {
        what =
            "the best library plan runs; the winner needs the config's kernels, compiled for this "
            "GPU, and its whole workspace";
      } else if (row->plan.kind == Kind::library_default) {
        what = "the default runs, as nothing beat it";
      }
      return {row, std::string(row->layer) + ": " + what};
    }

    std::string reason = choice.miss;
    if (mode_ != Mode::off && entries_.count(p) == 0) {
      const bool similar = std::any_of(entries_.begin(), entries_.end(), [&p](const auto& item) {
        return item.first.m == p.m && item.first.n == p.n && item.first.k == p.k;
      });
      if (similar) {
        reason = "this shape is tuned with other types, transposes, strides or beta";
      } else if (!unmatched_.empty()) {
        reason = entries_.empty() ? unmatched_ : reason + ", and one config has " + unmatched_;
      }
    }
    if (mode_ == Mode::require) return {nullptr, reason + "; nothing runs"};
    if (!default_is_suspect(p)) return {nullptr, reason + "; the default runs"};
    return {nullptr, reason + "; the default was found wrong for these weights, so K is not split"};
  }

  cudaStream_t stream_;
  Mode mode_;
  bool borrowed_;
  detail::Workspace workspace_;
  Tables first_;
  Status status_;
  std::string card_, here_, unmatched_;
  std::vector<detail::Owned<void*, cudaFree>> allocations_;
  detail::Owned<cublasHandle_t, cublasDestroy> blas_;
  detail::Owned<cublasLtHandle_t, cublasLtDestroy> lt_;
  std::unordered_map<Problem, Entry, detail::ProblemHash> entries_;
  std::vector<Problem> suspects_;
};

}  // namespace v1
}  // namespace gemm_tuned
