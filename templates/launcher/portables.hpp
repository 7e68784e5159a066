// The defaults of quantised layers and of experts, which are steps that the tables carry for any
// card.

#include <memory>
#include <vector>

namespace gemm_tuned {
inline namespace GEMM_TUNED_LAUNCHER {
namespace detail {

class Portables {
 public:
  void add(const Tables& tables, const Kernels& kernels) {
    for (const Portable& portable : tables.portables) {
      auto& ready = *ready_.emplace_back(std::make_unique<Ready>());
      ready.problem = portable.problem;
      // They pin no plan, so any version of the library will do.
      ready.trouble = ready.steps.open(nullptr, portable.steps, portable.scratch_bytes, kernels,
                                       /*same_library=*/true, portable.sharing);
    }
  }

  // Why such a problem has no default that can run, or null.
  const char* against(const Problem& p, Workspace workspace) const {
    if (const char* reason = unsupported(p)) return reason;
    const Ready* ready = find(p, workspace);
    return ready ? ready->against(workspace) : "no config of this context has this layer";
  }

  Status run(LtHandle lt, const Call& call, Workspace workspace, Stream stream) {
    std::size_t done = 0;
    return find(call.problem, workspace)->steps.run(lt, call, workspace, stream, done);
  }

 private:
  struct Ready {
    Problem problem;
    const char* trouble;
    Steps steps;

    const char* against(Workspace workspace) const {
      if (trouble || steps.workspace_bytes() <= workspace.bytes) return trouble;
      return problem.experts ? "the workspace is too small for these experts"
                             : "the workspace is too small to widen these weights in";
    }
  };

  // One that can run, if there is one.
  Ready* find(Problem p, Workspace workspace) const {
    p.n = 1, p.ldb = p.k, p.ldc = outputs(p), p.quantize_inputs = false;
    Ready* found = nullptr;
    for (const auto& ready : ready_) {
      if (ready->problem == p && (!found || found->against(workspace))) found = ready.get();
    }
    return found;
  }

  std::vector<std::unique_ptr<Ready>> ready_;
};

}  // namespace detail
}  // namespace GEMM_TUNED_LAUNCHER
}  // namespace gemm_tuned
