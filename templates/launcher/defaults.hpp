// Each problem's default, as steps. The tables carry those that need kernels of ours.

namespace detail {

struct Default {
  Problem problem = {};
  std::size_t workspace_bytes = 0;
  const char* trouble = nullptr;
  Steps steps;

  // A gate's steps serve any product with its rows, and others only their own layer.
  bool serves(Problem p) const {
    if (!is_beyond_library(p) && !is_beyond_library(problem)) {
      return p.m == problem.m && p.out_dtype == problem.out_dtype &&
             p.epilogue == problem.epilogue && p.gate_limit == problem.gate_limit;
    }
    p.n = problem.n, p.ldb = p.k, p.ldc = outputs(p), p.quantize_inputs = false;
    return p == problem;
  }

  // The least that is for so many tokens suits them best, or else the largest.
  // Of two for the same count, that with more room has fewer shares.
  bool suits_better(const Default& other, std::int64_t tokens) const {
    if (problem.n == other.problem.n) return workspace_bytes > other.workspace_bytes;
    if (other.problem.n < tokens) return problem.n > other.problem.n;
    return tokens <= problem.n && problem.n < other.problem.n;
  }

  const char* against(Workspace workspace) const {
    if (trouble) return trouble;
    if (!is_beyond_library(problem)) {
      return most_tokens(problem, workspace.bytes) ? nullptr
                                                   : "the workspace is too small for this gate";
    }
    if (steps.workspace_bytes() <= workspace.bytes) return nullptr;
    return problem.experts ? "the workspace is too small for these experts"
                           : "the workspace is too small to widen these weights in";
  }
};

class Defaults {
 public:
  struct Found {
    Steps* steps;
    Workspace workspace;  // the part that they run with
    const char* lack;     // why they cannot run, or null
    // Why they run in place of steps that suit the count better, or null.
    const char* setback = nullptr;
  };

  // Any problem that needs no kernel of ours has one step: the call's own product, as it is.
  explicit Defaults(Blas& blas) {
    static constexpr Step own_product[] = {Step{}};
    plain_->open(blas, own_product, 0, {}, {nullptr, 0}, /*same_library=*/true);
  }

  // They pin no plan, so any version of the library will do.
  void add(Blas& blas, const Tables& tables, const Kernels& kernels) {
    for (const DefaultSteps& each : tables.defaults) {
      Default& ready = *all_.emplace_back(std::make_unique<Default>());
      ready.problem = each.problem, ready.workspace_bytes = each.workspace_bytes;
      ready.trouble = ready.steps.open(blas, each.steps, each.scratch_bytes, each.sharing, kernels,
                                       /*same_library=*/true);
    }
  }

  // Of those that can run the layer, it takes the one that suits the count. Of equals, the first.
  Found find(const Problem& p, Workspace workspace) const {
    if (!is_beyond_library(p) && !is_gated(p.epilogue)) return {plain_.get(), workspace, nullptr};
    if (const char* reason = unsupported(p)) return {nullptr, {}, reason};
    const char* lack = is_beyond_library(p)
                           ? "no config of this context has this layer"
                           : "no config of this context has a layer with this gate";
    Default *best = nullptr, *with_room = nullptr;  // the second would run in any workspace
    for (const auto& each : all_) {
      if (!each->serves(p) || (best && !each->suits_better(*best, p.n))) continue;
      if (!each->trouble && (!with_room || each->suits_better(*with_room, p.n))) {
        with_room = each.get();
      }
      if (const char* trouble = each->against(workspace)) {
        lack = trouble;
      } else {
        best = each.get();
      }
    }
    if (!best) return {nullptr, {}, lack};
    if (!is_beyond_library(p)) return {&best->steps, workspace, nullptr};
    const char* setback = "the workspace is too small for the default for many tokens";
    return {&best->steps, workspace.first(best->workspace_bytes), nullptr,
            best == with_room ? nullptr : setback};
  }

 private:
  std::unique_ptr<Steps> plain_ = std::make_unique<Steps>();
  std::vector<std::unique_ptr<Default>> all_;
};

}  // namespace detail
