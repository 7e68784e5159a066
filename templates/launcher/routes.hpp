// The rows that hold on this GPU, each ready to run, and which of them a call takes.

namespace detail {

// A row has up to two ways to run: its steps, and then the library's plan.
struct Route {
  const Table* table;  // null for a band of a default
  const Row* row;
  bool has_kernels;  // its config's were given
  Steps steps;
  StoredPlan stored;
  const char *no_steps = nullptr, *no_plan = nullptr;  // why a way can never run
  const char* failure = nullptr;                       // of a launch, if one has ever failed

  Route(Blas& blas, const Table* owner, const Row& source, const Kernels& kernels,
        bool same_library)
      : table(owner), row(&source), has_kernels(kernels.size() != 0) {
    no_steps = row->steps.size() ? steps.open(blas, row->steps, row->scratch_bytes, row->sharing,
                                              kernels, same_library)
                                 : "it has none";
    const Problem& p = row->problem;
    const Problem product =
        is_gated(p.epilogue) ? ungated(p, even_share(p, row->workspace_bytes)) : p;
    if (!same_library || !blas.prepare(stored, product, row->plan)) {
      no_plan = "the library refuses the stored plan";
    }
  }

  // Each returns why that way does not suit a call, or null.
  const char* against_steps(std::uint32_t alignment, Workspace workspace) const {
    if (no_steps) return no_steps;
    if (steps.asks_library() && workspace.bytes < row->workspace_bytes) return too_small;
    return against(steps, alignment, workspace);
  }

  const char* against_plan(std::uint32_t alignment, Workspace workspace) const {
    if (alignment < Libraries::min_alignment) return misaligned;
    const bool is_shared_out = is_gated(row->problem.epilogue) && !is_beyond_library(row->problem);
    if (is_shared_out && workspace.bytes < row->workspace_bytes) return too_small;
    return no_plan || !stored.is_pinned() ? no_plan : against(stored.matmul, alignment, workspace);
  }

  // The same for the winner: its steps if it has any, and else its plan.
  const char* against_winner(std::uint32_t alignment, Workspace workspace) const {
    return row->steps.size() ? against_steps(alignment, workspace)
                             : against_plan(alignment, workspace);
  }

  // Only as they were checked: padded tokens must be a count of this row too, and the library's
  // choice depends on the workspace.
  Status run_steps(Blas& blas, Call call, Workspace workspace, bool& changed) {
    call.spare_rows = std::min(call.spare_rows, row->last_tokens - call.problem.n);
    return noted(steps.run(blas, call, nullptr, workspace.first(row->workspace_bytes), changed));
  }

  // The plan runs inside the problem's default. A gate's shares are those that it was tuned on.
  Status run_plan(Blas& blas, Steps& steps, const Call& call, Workspace workspace, bool& changed) {
    if (!is_beyond_library(call.problem)) workspace = workspace.first(row->workspace_bytes);
    return noted(steps.run(blas, call, &stored, workspace, changed));
  }

 private:
  static constexpr const char* misaligned = "a pointer is misaligned";
  static constexpr const char* too_small = "the workspace is too small for the stored plan";

  Status noted(Status status) {
    if (!status) failure = status.message;
    return status;
  }

  template <class Way>
  const char* against(const Way& way, std::uint32_t alignment, Workspace workspace) const {
    if (alignment < way.alignment()) return misaligned;
    const std::size_t room = workspace.first(row->workspace_bytes).bytes;
    return way.workspace_bytes() <= room ? nullptr : too_small;
  }
};

class Routes {
 public:
  // With another version of the library, the rows whose steps can still run hold.
  void add(Blas& blas, const Table& table, const Kernels& kernels, bool same_library) {
    for (const Row& row : table.rows) {
      auto route = std::make_unique<Route>(blas, &table, row, kernels, same_library);
      if (same_library || !route->no_steps) routes_.push_back(std::move(route));
    }
    // Of two configs that share a problem, one that came with its kernels goes first.
    std::stable_partition(routes_.begin(), routes_.end(), [](auto& x) { return x->has_kernels; });
    known_.clear();
  }

  const std::vector<std::unique_ptr<Route>>& all() const { return routes_; }

  // Null if no row covers the problem.
  Route* search(const Problem& problem, const char* layer) const {
    Lookup lookup{problem, layer};
    Route* found = nullptr;
    for (const auto& route : routes_) {
      if (lookup.offer(*route->row)) found = route.get();
    }
    return found;
  }

  // The same, but only the first call of each problem searches.
  Route* find(const Problem& problem, const char* layer) {
    const std::pair key{problem, layer};
    if (const auto known = known_.find(key); known != known_.end()) return known->second;
    if (known_.size() >= max_remembered) known_.clear();
    return known_[key] = search(problem, layer);
  }

 private:
  std::vector<std::unique_ptr<Route>> routes_;
  ByProblem<const char*, Route*> known_;
};

}  // namespace detail
