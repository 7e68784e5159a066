// The rows that hold on this GPU, each ready to run, and which of them a call takes.

#include <algorithm>
#include <memory>
#include <unordered_map>
#include <vector>

namespace gemm_tuned {
inline namespace GEMM_TUNED_LAUNCHER {
namespace detail {

constexpr bool is_pinned(const Plan& plan) {
  return plan.kind == Kind::lt || plan.kind == Kind::solution;
}

// A row has up to two ways to run: its steps, and then the library's plan.
struct Route {
  const Table* table;
  const Row* row;
  bool has_kernels;         // its config's were given
  std::size_t tuned_bytes;  // the workspace, by which a gate's tokens were shared out
  Steps steps;
  Matmul matmul;
  const char *no_steps = nullptr, *no_plan = nullptr;  // why a way can never run
  const char* failure = nullptr;                       // of a launch, if one has ever failed

  Route(LtHandle lt, const Table& owner, const Row& source, const Kernels& kernels,
        std::size_t workspace_bytes, bool same_library)
      : table(&owner),
        row(&source),
        has_kernels(kernels.size() != 0),
        tuned_bytes(workspace_bytes) {
    no_steps = row->steps.size() ? steps.open(lt, row->steps, row->scratch_bytes, kernels,
                                              same_library, row->sharing)
                                 : "it has none";
    const Problem product = library_problem(row->problem, tuned_bytes);
    if (!same_library || (is_pinned(row->plan) && !matmul.pin(lt, product, row->plan))) {
      no_plan = "the library refuses the stored plan";
    }
  }

  // Each returns why that way does not suit a call, or null.
  const char* against_steps(std::uint32_t alignment, Workspace workspace) const {
    if (no_steps) return no_steps;
    if (steps.asks_library() && workspace.bytes < tuned_bytes) return too_small;
    return against(steps, alignment, workspace);
  }

  const char* against_plan(std::uint32_t alignment, Workspace workspace) const {
    if (alignment < Libraries::min_alignment) return misaligned;
    if (is_gated(row->problem.epilogue) && workspace.bytes < tuned_bytes) return too_small;
    return no_plan || !is_pinned(row->plan) ? no_plan : against(matmul, alignment, workspace);
  }

  // The same for the winner: its steps if it has any, and else its plan.
  const char* against_winner(std::uint32_t alignment, Workspace workspace) const {
    return row->steps.size() ? against_steps(alignment, workspace)
                             : against_plan(alignment, workspace);
  }

  // Only as they were checked: padded tokens must be a count of this row too, and the library's
  // choice depends on the workspace.
  Status run_steps(LtHandle lt, Call call, Workspace workspace, Stream stream, std::size_t& done) {
    call.spare_rows = std::min(call.spare_rows, row->last_tokens - call.problem.n);
    if (steps.asks_library()) workspace.bytes = tuned_bytes;
    return steps.run(lt, call, workspace, stream, done);
  }

 private:
  static constexpr const char* misaligned = "a pointer is misaligned";
  static constexpr const char* too_small = "the workspace is too small for the stored plan";

  template <class Way>
  static const char* against(const Way& way, std::uint32_t alignment, Workspace workspace) {
    if (alignment < way.alignment()) return misaligned;
    return way.workspace_bytes() <= workspace.bytes ? nullptr : too_small;
  }
};

class Routes {
 public:
  // Kernels owe nothing to the library, so with another version their rows still hold.
  void add(LtHandle lt, const Table& table, const Kernels& kernels, std::size_t workspace_bytes,
           bool same_library) {
    for (const Row& row : table.rows) {
      auto route = std::make_unique<Route>(lt, table, row, kernels, workspace_bytes, same_library);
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
    const Key key{problem, layer};
    if (const auto known = known_.find(key); known != known_.end()) return known->second;
    if (known_.size() >= max_remembered) known_.clear();
    return known_[key] = search(problem, layer);
  }

 private:
  using Key = std::pair<Problem, const char*>;
  struct KeyHash {
    std::size_t operator()(const Key& key) const { return hash_of(key.first); }
  };

  std::vector<std::unique_ptr<Route>> routes_;
  std::unordered_map<Key, Route*, KeyHash> known_;
};

}  // namespace detail
}  // namespace GEMM_TUNED_LAUNCHER
}  // namespace gemm_tuned
