// The context: finds the table for this GPU and library, and runs each call's plan.

// Serves one stream at a time, on the device that was current when it was made. Only the
// constructor and `add` allocate device memory, and nothing synchronises but the destructor.
class Context {
 public:
  // The stream is a cudaStream_t, or under HIP a hipStream_t. With no kernels, a problem that needs
  // one runs its best library plan.
  Context(detail::Stream stream, const Tables& tables, const ContextOptions& options = {})
      : Context(stream, tables, Kernels{nullptr, 0}, options) {}

  Context(detail::Stream stream, const Tables& tables, const Kernels& kernels,
          const ContextOptions& options = {})
      : mode_(options.mode),
        borrowed_(options.workspace != nullptr),
        workspace_{options.workspace, options.workspace_bytes} {
    status_ = open(stream);
    if (status_) status_ = add(tables, kernels);
  }

  // Whether the constructor succeeded. If it did not, every call returns this.
  Status status() const { return status_; }

  // Takes another config's tables, which must outlive the context.
  Status add(const Tables& tables, const Kernels& kernels = {nullptr, 0}) {
    if (!status_) return status_;
    if (!added_.empty() && added_[0].overlap != tables.overlap) {  // a call may run either's row
      return {Code::bad_argument, "configs with and without `overlap` need a context each"};
    }
    if (!added_.empty() && is_invariant_ != tables.batch_invariant) {
      return {Code::bad_argument, "configs with and without `batch_invariant` need a context each"};
    }
    if (!borrowed_ && tables.workspace_bytes > workspace_.bytes) {
      void* data = nullptr;
      if (const Status status = detail::allocate(&data, tables.workspace_bytes); !status) {
        return status;
      }
      allocations_.emplace_back(data);  // older ones stay, since a graph may point at them
      workspace_ = {data, tables.workspace_bytes};
    }
    for (const Suspect& wrong : tables.suspects) blas_.suspect(wrong);
    added_.push_back(tables);
    defaults_.add(blas_, tables, kernels);
    is_invariant_ = tables.batch_invariant;
    if (const char* trouble = fallbacks_.add_bands(blas_, tables, kernels, is_hopper_)) {
      no_bands_ = trouble;
    }
    if ((aside_ = detail::unmet_request(is_invariant_))) return set_stream(blas_.stream());
    if (const Match found = fit(tables)) {
      add(*found.table, kernels, /*same_library=*/true);
    } else {
      unmatched_ = found.reason;
      for (const Table& table : tables) {
        if (describe_card(table.target) == card_) add(table, kernels, /*same_library=*/false);
      }
    }
    return set_stream(blas_.stream());
  }

  // The old stream's calls must have finished, or be ordered first: they share the workspace.
  Status set_stream(detail::Stream stream) {
    return status_ ? blas_.use(stream, workspace_) : status_;
  }

  void set_mode(Mode mode) { mode_ = mode; }

  // Which of the first config's tables fits this device and the loaded library, or why none does.
  // `complete` is for every config that was added.
  Match match() const {
    if (!status_) return {nullptr, status_.message};
    Match first = match(added_[0]);
    for (std::size_t i = 1; i < added_.size(); ++i) {
      if (const Match other = match(added_[i]); !other.complete) {
        first.reason += ". Config " + std::to_string(i + 1) + ": " + other.reason;
        first.complete = false;
      }
    }
    return first;
  }

  Match match(const Tables& tables) const {
    if (!status_) return {nullptr, status_.message};
    Match found = fit(tables);
    std::string lack = found ? shortfall(*found.table) : "", slower;
    for (const DefaultSteps& each : tables.defaults) {
      const Problem& p = each.problem;
      const std::string kind = p.experts          ? "an experts"
                               : p.is_quantised() ? "a quantised"
                                                  : "a gated";
      const detail::Defaults::Found ready = defaults_.find(p, workspace_);
      if (ready.lack) lack = kind + " layer cannot run: " + ready.lack;
      if (ready.setback) slower = kind + " layer is slower: " + ready.setback;
    }
    if (no_bands_ && tables.bands.size() && lack.empty()) {
      const std::string fate = is_invariant_ ? "refused: " : "slower: ";
      slower = "a count that is not tuned is " + fate + no_bands_;
    }
    if (!slower.empty()) lack += (lack.empty() ? "" : "; and ") + slower;
    found.complete = found && lack.empty();
    if (!lack.empty()) found.reason += (found ? "; but " : "; and ") + lack;
    return found;
  }

  // Row-major y[tokens, out] = x[tokens, in] * transpose(weight), with the layer's epilogue.
  template <class X, class W, class Y>
  Status linear(const Linear& layer, std::int64_t tokens, const X* x, const W* weight, Y* y,
                const LinearOptions& options = {}) {
    return run(detail::request(layer, tokens, x, weight, y, options));
  }

  // The ids and weights are [tokens, top_k], and are read on the device. gate_up is [experts, 2 *
  // intermediate, hidden], with each expert's gate rows first, and down [experts, hidden,
  // intermediate].
  template <class X, class W, class Y>
  Status experts(const Experts& layer, std::int64_t tokens, const X* x, const std::int32_t* ids,
                 const float* weights, const W* gate_up, const W* down, Y* y,
                 const ExpertsOptions& options = {}) {
    return run(detail::request(layer, tokens, x, ids, weights, gate_up, down, y, options));
  }

  // Column-major C[m, n] = alpha * op(A) * op(B) + beta * C.
  template <class A, class B, class C>
  Status gemm(char transa, char transb, std::int64_t m, std::int64_t n, std::int64_t k,
              Scalar alpha, const A* a, std::int64_t lda, const B* b, std::int64_t ldb, Scalar beta,
              C* c, std::int64_t ldc, const GemmOptions& options = {}) {
    return run(
        detail::request(transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, options));
  }

  // The same, for a row's problem or for pointers that have no type.
  Status gemm(const Problem& problem, Scalar alpha, const void* a, const void* b, Scalar beta,
              void* c, const ExtraInputs& extras = {}) {
    return run(detail::plain_request(problem, alpha, a, b, beta, c, extras));
  }

  // Each takes the arguments of a call above, runs nothing, and says what would run and why.
  template <class X, class W, class Y>
  Explanation explain(const Linear& layer, std::int64_t tokens, const X* x, const W* weight, Y* y,
                      const LinearOptions& options = {}) const {
    return account(detail::request(layer, tokens, x, weight, y, options));
  }

  template <class X, class W, class Y>
  Explanation explain(const Experts& layer, std::int64_t tokens, const X* x,
                      const std::int32_t* ids, const float* weights, const W* gate_up,
                      const W* down, Y* y, const ExpertsOptions& options = {}) const {
    return account(detail::request(layer, tokens, x, ids, weights, gate_up, down, y, options));
  }

  template <class A, class B, class C>
  Explanation explain(char transa, char transb, std::int64_t m, std::int64_t n, std::int64_t k,
                      Scalar alpha, const A* a, std::int64_t lda, const B* b, std::int64_t ldb,
                      Scalar beta, C* c, std::int64_t ldc, const GemmOptions& options = {}) const {
    return account(
        detail::request(transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, options));
  }

  Explanation explain(const Problem& problem, Scalar alpha, const void* a, const void* b,
                      Scalar beta, void* c, const ExtraInputs& extras = {}) const {
    return account(detail::plain_request(problem, alpha, a, b, beta, c, extras));
  }

  // A problem has its own epilogue, batch and layout, so those of the options would be dropped.
  Status gemm(const Problem&, Scalar, const void*, const void*, Scalar, void*,
              const GemmOptions&) = delete;
  Explanation explain(const Problem&, Scalar, const void*, const void*, Scalar, void*,
                      const GemmOptions&) const = delete;

 private:
  static std::string describe_card(const Target& target) {
    const bool amd = std::string_view(target.architecture).substr(0, 3) == "gfx";
    return std::string(target.device) + " (" + target.architecture + ", " +
           std::to_string(target.sm_count) + (amd ? " CUs)" : " SMs)");
  }

  static std::string describe(const Target& target) {
    return describe_card(target) + " with " + target.library + " " + target.version;
  }

  Status open(detail::Stream stream) {
    if (!borrowed_ && workspace_.bytes != 0) {
      return {Code::bad_argument, "workspace_bytes is the size of `workspace`, which is null"};
    }
    if (reinterpret_cast<std::uintptr_t>(workspace_.data) % 256 != 0) {
      return {Code::bad_argument, "the workspace is not aligned to 256 bytes"};
    }
    detail::Identity id;
    if (const Status status = blas_.open(id, stream); !status) return status;
    const Target here{id.device.c_str(), id.architecture.c_str(), id.sm_count,
                      detail::Libraries::name, id.version.c_str()};
    card_ = describe_card(here);
    here_ = describe(here);
    is_hopper_ = id.architecture == "sm_90";
    return {};
  }

  void add(const Table& table, const Kernels& kernels, bool same_library) {
    routes_.add(blas_, table, kernels, same_library);
    fallbacks_.add_neighbours(blas_, table, kernels, same_library);
  }

  Match fit(const Tables& tables) const {
    if (aside_) return {nullptr, aside_};
    std::string others;
    for (const Table& table : tables) {
      const std::string there = describe(table.target);
      if (there == here_) return {&table, "tuned for " + here_};
      others += (others.empty() ? "; tuned for " : " and ") + there;
    }
    return {nullptr, "no table for " + here_ + others};
  }

  // What keeps a table that fits from running as it was tuned, or nothing.
  std::string shortfall(const Table& table) const {
    if (mode_ == Mode::off) return miss();
    std::size_t added = 0, lost = 0;
    std::string first;
    for (const auto& route : routes_.all()) {
      if (route->table != &table || ++added > table.rows.size()) continue;
      const char* trouble = route->against_winner(256, workspace_);
      if ((trouble || route->failure) && lost++ == 0) {
        first = trouble ? trouble : std::string("a launch has failed: ") + route->failure;
        first += std::string(" (") + route->row->layer + ")";
      }
    }
    if (!added) return "it has not been added to this context";
    if (!lost) return "";
    const std::string rows = std::to_string(lost) + " of " + std::to_string(table.rows.size());
    return rows + " rows cannot run their winner: " + first;
  }

  bool is_strict() const { return mode_ == Mode::require || mode_ == Mode::insist; }

  // Why a row's library plan may not run, once its steps will not. It runs inside the default.
  const char* against_library(const detail::Route& route, std::uint32_t alignment,
                              const char* setback) const {
    if (setback) return setback;
    return mode_ == Mode::insist ? route.against_winner(alignment, workspace_)
                                 : route.against_plan(alignment, workspace_);
  }

  // A row with no steps has seen its default win. Else a band may run wherever the default may.
  // Under invariance the band is the default.
  detail::Fallbacks::Found fallback_for(const detail::Call& call,
                                        const detail::Route* route) const {
    const bool has_band = is_invariant_ || detail::is_beyond_library(call.problem);
    const bool allowed =
        route ? (route->row->steps.size() || is_invariant_) && mode_ != Mode::insist : !is_strict();
    return allowed && has_band ? fallbacks_.find(call, workspace_, !route && mode_ != Mode::off)
                               : detail::Fallbacks::Found{};
  }

  // Under invariance, why a row's library plan may not run. Only a pinned one was checked.
  const char* against_pinned(const detail::Route& route, std::uint32_t alignment) const {
    if (route.row->plan.kind == Kind::lt) return against_library(route, alignment, nullptr);
    if (!route.row->steps.size()) return "its winner was withdrawn";
    const char* no_steps = route.against_steps(alignment, workspace_);
    return no_steps ? no_steps : "its launch failed";
  }

  const char* why_refused(const detail::Route* route, const detail::Fallbacks::Found& band,
                          std::uint32_t alignment) const {
    if (band.setback) return band.setback;
    if (const char* reason = route ? against_pinned(*route, alignment) : nullptr) return reason;
    if (is_strict()) return miss();
    return no_bands_ ? no_bands_
                     : "no layer has these sizes and strides, and so no plan keeps its bits";
  }

  // Why a call has no route.
  const char* miss() const {
    if (mode_ == Mode::off) return "the mode is off";
    if (aside_) return aside_;
    return routes_.all().empty() ? "no table fits this device and library"
                                 : "no row has this problem";
  }

  // A launch that fails gives way to the next best, unless it may have changed the output.
  Status run(const detail::Request& request) {
    const detail::Call& call = request.call;
    if (!status_) return status_;
    if (request.error) return {Code::bad_argument, request.error};
    if (detail::is_empty(call.problem)) return {};
    if (const char* clash = detail::aliasing(call, workspace_)) return {Code::bad_argument, clash};

    detail::Route* route = mode_ == Mode::off ? nullptr : routes_.find(call.problem, request.layer);
    const std::uint32_t alignment = detail::alignment_of(call);
    bool changed = false;
    if (route && !route->against_steps(alignment, workspace_)) {
      const Status status = route->run_steps(blas_, call, workspace_, changed);
      if (status || changed || is_strict()) return status;
    }
    if (is_invariant_ && route && !against_pinned(*route, alignment)) {
      detail::Steps& own = *defaults_.find(call.problem, workspace_).steps;
      const Status status = route->run_plan(blas_, own, call, workspace_, changed);
      if (status || changed || is_strict()) return status;
    }
    const detail::Fallbacks::Found fallback = fallback_for(call, route);
    if (fallback.route) {
      const Status status = fallback.route->run_steps(blas_, call, workspace_, changed);
      if (status || changed || is_strict() || is_invariant_) return status;
    }
    if (is_invariant_) return {Code::not_tuned, why_refused(route, fallback, alignment)};
    const auto [steps, room, lack, setback] = defaults_.find(call.problem, workspace_);
    if (lack) return {Code::library_error, lack};
    const char* reason = route ? against_library(*route, alignment, setback) : miss();
    if (!reason) {
      const Status status = route->run_plan(blas_, *steps, call, room, changed);
      if (status || changed || is_strict()) return status;
    } else if (is_strict()) {
      return {Code::not_tuned, reason};
    }
    return steps->run(blas_, call, nullptr, room, changed);
  }

  // These word what `run` would do. They follow the class.
  Explanation account(const detail::Request& request) const;
  Explanation invariant_account(const detail::Call& call, const detail::Route* route) const;
  std::string why_no_row(const Problem& p) const;
  Explanation account_of_miss(const Problem& p, std::string reason) const;

  Mode mode_;
  bool borrowed_, is_hopper_ = false, is_invariant_ = false;
  const char* aside_ = nullptr;     // why no table may run
  const char* no_bands_ = nullptr;  // why some config's cannot run
  detail::Workspace workspace_;
  std::vector<Tables> added_;
  Status status_;
  std::string card_, here_, unmatched_;
  std::vector<detail::Allocation> allocations_;
  detail::Blas blas_;
  detail::Routes routes_;
  detail::Fallbacks fallbacks_;
  detail::Defaults defaults_{blas_};
};
