// Runs steps: a row's, in place of the library's best single plan, or a default's.

#include <algorithm>
#include <numeric>
#include <vector>

namespace gemm_tuned {
inline namespace GEMM_TUNED_LAUNCHER {
namespace detail {

class Steps {
 public:
  // Returns why they cannot run, or null. A library call needs the version that it was tuned on.
  const char* open(LtHandle lt, Span<Step> steps, std::size_t scratch_bytes, const Kernels& kernels,
                   bool same_library, Sharing sharing = {}) {
    steps_ = steps, sharing_ = sharing;
    workspace_bytes_ = scratch_bytes_ = scratch_bytes;
    for (const Step& step : steps) {
      Ready& ready = ready_.emplace_back();
      if (step.launch.name) {
        if (const char* trouble = ready.launcher.open(step.launch, kernels)) return trouble;
        values_.resize(std::max(values_.size(), step.arguments.size()));
        continue;
      }
      const bool pinned = step.plan.kind != Kind::library_default;
      if (!same_library || (pinned && !ready.matmul.pin(lt, step.problem, step.plan))) {
        return "the library refuses the stored plan";
      }
      asks_library_ |= !pinned;
      if (!pinned) continue;
      const std::size_t needed = scratch_bytes + ready.matmul.workspace_bytes();
      workspace_bytes_ = std::max(workspace_bytes_, needed);
      alignment_ = std::max(alignment_, ready.matmul.alignment());
    }
    for (Value& value : values_) pointers_.push_back(&value);
    return nullptr;
  }

  std::size_t workspace_bytes() const { return workspace_bytes_; }

  std::uint32_t alignment() const { return alignment_; }

  // Whether it leaves the choice of some product's plan to the library.
  bool asks_library() const { return asks_library_; }

  // `done` counts the steps that were launched.
  Status run(LtHandle lt, const Call& call, Workspace workspace, Stream stream, std::size_t& done) {
    const auto run_steps = [&](std::size_t first, std::size_t end, const Call& share) {
      Status status;
      for (std::size_t i = first; i < end && status; ++i, done += status.ok()) {
        status = steps_[i].launch.name
                     ? start(steps_[i], ready_[i], share, workspace, stream)
                     : multiply(lt, steps_[i], ready_[i], share, workspace, stream);
      }
      return status;
    };
    done = 0;
    if (!sharing_.tokens) return run_steps(0, steps_.size(), call);

    const std::int64_t tokens = call.problem.n, body = body_of(call), each = share_of(body);
    const std::size_t tail = steps_.size() - sharing_.tail_steps;
    Status status;
    for (std::int64_t first = 0; first < body && status; first += each) {
      status = run_steps(0, tail, part_of(call, first, std::min(each, body - first)));
    }
    if (!status || body == tokens) return status;
    return run_steps(tail, steps_.size(), part_of(call, body, tokens - body));
  }

 private:
  struct Ready {
    Launcher launcher;
    Matmul matmul;
  };

  union Value {
    void* address;
    float number;
    int count;
  };

  static constexpr std::int64_t tile = 128;  // tokens

  // The tokens that come before any tail. Padded ones need none if y has spare rows for them, but
  // they are also read, from an x that was staged and from what is added to y.
  std::int64_t body_of(const Call& call) const {
    const std::int64_t tokens = call.problem.n;
    const std::int64_t padding = round_up(tokens, sharing_.multiple) - tokens;
    const bool in_place = !call.residual || call.residual == call.c;
    const bool readable = call.problem.quantize_inputs && in_place;
    if (!sharing_.tail_steps || !padding || (readable && padding <= call.spare_rows)) return tokens;
    const std::int64_t least = std::max<std::int64_t>(0, tokens - sharing_.tail_tokens);
    return round_up(least, std::gcd(sharing_.tail_tokens, tile));
  }

  std::int64_t share_of(std::int64_t body) const {
    const std::int64_t count =
        std::max<std::int64_t>(1, (body + sharing_.tokens - 1) / sharing_.tokens);
    return std::min(sharing_.tokens, round_up((body + count - 1) / count, tile));
  }

  static Call part_of(Call call, std::int64_t first, std::int64_t tokens) {
    const Problem& p = call.problem;
    const auto skip = [first](const void* rows, std::int64_t row_bytes) {
      return rows ? static_cast<char*>(const_cast<void*>(rows)) + first * row_bytes : nullptr;
    };
    call.b = skip(call.b, p.ldb * bytes_of(p.dtype));
    call.c = skip(call.c, p.ldc * bytes_of(p.out_dtype));
    call.residual = skip(call.residual, p.ldc * bytes_of(p.out_dtype));
    call.scale_b = skip(call.scale_b, row_scales(p) * bytes_of(Type::fp32));
    call.routed.expert_ids = skip(call.routed.expert_ids, p.top_k * bytes_of(Type::int32));
    call.routed.expert_weights = skip(call.routed.expert_weights, p.top_k * bytes_of(Type::fp32));
    call.problem.n = tokens;
    return call;
  }

  static Value value_of(Argument argument, const Call& call, Workspace workspace) {
    Value value{};
    const void* start = nullptr;
    switch (argument.source) {
      case Source::a: start = call.a; break;
      case Source::b: start = call.b; break;
      case Source::c: start = call.c; break;
      case Source::bias: start = call.bias; break;
      case Source::residual: start = call.residual; break;
      case Source::addend: start = call.residual ? call.residual : call.c; break;
      case Source::workspace: start = workspace.data; break;
      case Source::scale_a: start = call.scale_a; break;
      case Source::scale_b: start = call.scale_b; break;
      case Source::zero_points: start = call.zero_points; break;
      case Source::expert_ids: start = call.routed.expert_ids; break;
      case Source::expert_weights: start = call.routed.expert_weights; break;
      case Source::down: start = call.routed.down; break;
      case Source::down_bias: start = call.routed.down_bias; break;
      case Source::down_scales: start = call.routed.down_scales; break;
      case Source::down_zero_points: start = call.routed.down_zero_points; break;
      case Source::alpha: return value.number = static_cast<float>(call.alpha.real), value;
      case Source::beta: return value.number = static_cast<float>(call.beta.real), value;
      case Source::tokens: return value.count = static_cast<int>(call.problem.n), value;
      case Source::ldb: return value.count = static_cast<int>(call.problem.ldb), value;
      case Source::ldc: return value.count = static_cast<int>(call.problem.ldc), value;
    }
    if (start) value.address = static_cast<char*>(const_cast<void*>(start)) + argument.offset;
    return value;
  }

  Status start(const Step& step, const Ready& ready, const Call& call, Workspace workspace,
               Stream stream) {
    for (std::size_t i = 0; i < step.arguments.size(); ++i) {
      values_[i] = value_of(step.arguments[i], call, workspace);
    }
    return ready.launcher.start(step.launch, pointers_.data(), stream);
  }

  Status multiply(LtHandle lt, const Step& step, Ready& ready, const Call& call,
                  Workspace workspace, Stream stream) {
    const auto address = [&](std::size_t i, bool used = true) {
      return used ? value_of(step.arguments[i], call, workspace).address : nullptr;
    };
    Problem p = step.problem;
    p.n = round_up(call.problem.n, sharing_.multiple);
    if (step.arguments[1].source == Source::b) p.ldb = call.problem.ldb;
    if (step.arguments[2].source == Source::c) p.ldc = call.problem.ldc;
    Call product{p, call.alpha, p.accumulate ? call.beta : 0, address(0), address(1), address(2)};
    product.bias = address(3, has_bias(p.epilogue)), product.residual = address(4, p.residual);
    product.scale_a = address(5, p.is_quantised()), product.scale_b = address(6, p.is_quantised());
    const Workspace rest{static_cast<char*>(workspace.data) + scratch_bytes_,
                         workspace.bytes - scratch_bytes_};
    const bool suggested = step.plan.kind == Kind::library_default;
    Matmul* matmul = suggested ? defaults_.suggestion(lt, product, rest, /*unsplit=*/false, stream)
                               : &ready.matmul;
    if (matmul) return matmul->run(lt, product, rest, stream);
    return {Code::library_error, "the library has no plan for this problem and alignment"};
  }

  Span<Step> steps_;
  Sharing sharing_;
  Defaults defaults_;
  std::vector<Ready> ready_;
  std::vector<Value> values_;  // a kernel's arguments, and where each lies
  std::vector<void*> pointers_;
  std::size_t scratch_bytes_ = 0, workspace_bytes_ = 0;
  std::uint32_t alignment_ = Libraries::min_alignment;
  bool asks_library_ = false;
};

}  // namespace detail
}  // namespace GEMM_TUNED_LAUNCHER
}  // namespace gemm_tuned
