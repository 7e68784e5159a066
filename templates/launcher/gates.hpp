// How the library runs a gated layer: its product goes to the workspace, and a kernel finishes it.

#include <algorithm>
#include <memory>
#include <vector>

namespace gemm_tuned {
inline namespace GEMM_TUNED_LAUNCHER {
namespace detail {

constexpr Gate gate_of(const Problem& p) { return {p.out_dtype, p.epilogue, p.m, {}}; }

// Of those whose products a workspace holds. The library keeps an eighth of it.
constexpr std::int64_t most_tokens(const Gate& gate, std::size_t workspace_bytes) {
  const std::int64_t most = workspace_bytes / 2048 * 7 * 256 / (gate.m * bytes_of(gate.out_dtype));
  return most < 128 ? most : most / 128 * 128;
}

// What the library is given: for a gate, the plain product of an even share of the tokens.
constexpr Problem library_problem(Problem p, std::size_t workspace_bytes) {
  if (!is_gated(p.epilogue)) return p;
  const std::int64_t most = std::max<std::int64_t>(1, most_tokens(gate_of(p), workspace_bytes));
  const std::int64_t count = (p.n + most - 1) / most;
  p.n = (p.n + count - 1) / count, p.ldc = p.m;
  p.epilogue = has_bias(p.epilogue) ? Epilogue::bias : Epilogue::none;
  return p;
}

class Gates {
 public:
  void add(const Tables& tables, const Kernels& kernels) {
    for (const Gate& gate : tables.gates) {
      auto& ready = *ready_.emplace_back(std::make_unique<Ready>());
      ready.gate = &gate;
      ready.trouble = ready.steps.open(nullptr, gate.steps, 0, kernels, false);
    }
  }

  // Why the library cannot run a problem, or null.
  const char* against(const Problem& p, Workspace workspace) const {
    return is_gated(p.epilogue) ? against(gate_of(p), workspace) : nullptr;
  }

  const char* against(const Gate& gate, Workspace workspace) const {
    const Ready* ready = find(gate);
    if (!ready) return "no config of this context has a layer with this gate";
    if (ready->trouble) return ready->trouble;
    return most_tokens(gate, workspace.bytes) ? nullptr
                                              : "the workspace is too small for this gate";
  }

  // `multiply` takes a call and a workspace. The last share overlaps, so that all are alike.
  template <class Multiply>
  Status run(const Call& call, Workspace workspace, Stream stream, Multiply multiply) {
    const Problem& p = call.problem;
    Call product = call, finish = call;
    product.problem = library_problem(p, workspace.bytes), product.c = workspace.data;
    const std::int64_t tokens = finish.problem.n = product.problem.n;
    const std::size_t scratch = (tokens * p.m * bytes_of(p.out_dtype) + 255) / 256 * 256;
    const Workspace rest{static_cast<char*>(workspace.data) + scratch, workspace.bytes - scratch};
    Status status;
    for (std::int64_t next = 0; status && next < p.n; next += tokens) {
      const std::int64_t first = std::min(next, p.n - tokens);
      product.b = static_cast<const char*>(call.b) + first * p.ldb * bytes_of(p.dtype);
      finish.c = static_cast<char*>(call.c) + first * p.ldc * bytes_of(p.out_dtype);
      std::size_t done = 0;
      if ((status = multiply(product, rest))) {
        status = find(gate_of(p))->steps.run(nullptr, finish, workspace, stream, done);
      }
    }
    return status;
  }

 private:
  struct Ready {
    const Gate* gate;
    const char* trouble;
    Steps steps;
  };

  // One that can run, if there is one.
  Ready* find(const Gate& wanted) const {
    Ready* found = nullptr;
    for (const auto& ready : ready_) {
      const Gate& gate = *ready->gate;
      const bool fits = gate.m == wanted.m && gate.out_dtype == wanted.out_dtype &&
                        gate.epilogue == wanted.epilogue;
      if (fits && (!found || found->trouble)) found = ready.get();
    }
    return found;
  }

  std::vector<std::unique_ptr<Ready>> ready_;
};

}  // namespace detail
}  // namespace GEMM_TUNED_LAUNCHER
}  // namespace gemm_tuned
