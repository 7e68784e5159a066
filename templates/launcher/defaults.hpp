// Each problem's default, as steps. The tables carry those that need kernels of ours.

namespace detail {

struct Default {
  Problem problem = {};
  const char* trouble = nullptr;
  Steps steps;

  // A gate's steps serve any product with its rows, and others only their own layer.
  bool serves(Problem p) const {
    if (!is_beyond_library(p) && !is_beyond_library(problem)) {
      return p.m == problem.m && p.out_dtype == problem.out_dtype && p.epilogue == problem.epilogue;
    }
    p.n = 1, p.ldb = p.k, p.ldc = outputs(p), p.quantize_inputs = false;
    return p == problem;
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
    const char* lack;  // why they cannot run, or null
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
      ready.problem = each.problem;
      ready.trouble = ready.steps.open(blas, each.steps, each.scratch_bytes, each.sharing, kernels,
                                       /*same_library=*/true);
    }
  }

  // Of several configs that have the layer, it takes the first that can run it.
  Found find(const Problem& p, Workspace workspace) const {
    if (!is_beyond_library(p) && !is_gated(p.epilogue)) return {plain_.get(), nullptr};
    if (const char* reason = unsupported(p)) return {nullptr, reason};
    Found found{nullptr, is_beyond_library(p)
                             ? "no config of this context has this layer"
                             : "no config of this context has a layer with this gate"};
    for (const auto& each : all_) {
      if (found.lack && each->serves(p)) found = {&each->steps, each->against(workspace)};
    }
    return found;
  }

 private:
  std::unique_ptr<Steps> plain_ = std::make_unique<Steps>();
  std::vector<std::unique_ptr<Default>> all_;
};

}  // namespace detail
