// Runs steps, which is how every plan runs. A library plan is for one step of its problem's
// default.

namespace detail {

constexpr std::int64_t tile = 128;  // tokens

// How many tokens of a product a workspace holds. The library keeps an eighth of it.
constexpr std::int64_t most_tokens(const Problem& p, std::size_t workspace_bytes) {
  const std::int64_t most = workspace_bytes / 2048 * 7 * 256 / bytes_of(p.out_dtype, p.m);
  return most < tile ? most : most / tile * tile;
}

constexpr std::int64_t even_share(const Problem& p, std::size_t workspace_bytes) {
  return ceil_div(p.n, ceil_div(p.n, std::max<std::int64_t>(1, most_tokens(p, workspace_bytes))));
}

// The product that a gate follows, at so many tokens.
constexpr Problem ungated(Problem p, std::int64_t tokens) {
  p.n = tokens, p.ldc = p.m, p.gate_limit = 0;
  p.epilogue = has_bias(p.epilogue) ? Epilogue::bias : Epilogue::none;
  return p;
}

class Steps {
 public:
  // Returns why they cannot run, or null. A library call needs the version that it was tuned on,
  // but for an FP8 product, which another version may choose a plan for.
  const char* open(Blas& blas, Span<Step> steps, std::size_t scratch_bytes, Sharing sharing,
                   const Kernels& kernels, bool same_library) {
    steps_ = steps, sharing_ = sharing;
    workspace_bytes_ = scratch_bytes_ = scratch_bytes;
    for (const Step& step : steps) {
      Ready& ready = ready_.emplace_back();
      if (step.launch.name) {
        if (const char* trouble = ready.launcher.open(step.launch, kernels)) return trouble;
        values_.resize(std::max(values_.size(), step.arguments.size()));
        continue;
      }
      if (is_own_product(step)) continue;
      // Unlike cublasGemmEx, the first suggestion never adds partial sums in 16 bits.
      const bool asks = step.plan.kind == Kind::library_default || !same_library;
      const Plan plan = asks ? Plan{Kind::heuristic} : step.plan;
      const bool holds =
          same_library || (step.problem.is_quantised() && blas.has_plan(step.problem));
      if (!holds || !blas.prepare(ready.stored, step.problem, plan)) {
        return "the library refuses the stored plan";
      }
      asks_library_ |= asks;
      if (asks) continue;
      const Matmul& matmul = ready.stored.matmul;
      workspace_bytes_ = std::max(workspace_bytes_, scratch_bytes + matmul.workspace_bytes());
      alignment_ = std::max(alignment_, matmul.alignment());
    }
    for (Value& value : values_) pointers_.push_back(&value);
    return nullptr;
  }

  std::size_t workspace_bytes() const { return workspace_bytes_; }

  std::uint32_t alignment() const { return alignment_; }

  // Whether it leaves the choice of some product's plan to the library.
  bool asks_library() const { return asks_library_; }

  // `own` is for the call's own product. `changed` is set once they cannot safely be run again.
  Status run(Blas& blas, const Call& call, StoredPlan* own, Workspace workspace, bool& changed) {
    const auto run_steps = [&](std::size_t first, std::size_t end, const Call& share) {
      Status status;
      for (std::size_t i = first; i < end && status; ++i) {
        status = steps_[i].launch.name ? start(i, share, workspace, blas.stream())
                                       : multiply(blas, i, share, own, workspace);
        // Even shares overlap, so they never add to y.
        changed |= status && !sharing_.even && writes_output(steps_[i]);
      }
      return status;
    };
    if (!sharing_.tokens) return run_steps(0, steps_.size(), call);

    const std::int64_t tokens = call.problem.n, body = body_of(call);
    const std::int64_t each =
        sharing_.even ? even_share(call.problem, workspace.bytes) : share_of(body);
    const std::size_t tail = steps_.size() - sharing_.tail_steps;
    Status status;
    for (std::int64_t next = 0; next < body && status; next += each) {
      const std::int64_t first = sharing_.even ? std::min(next, body - each) : next;
      const std::int64_t count = std::min(each, body - first);
      status = count == tokens ? run_steps(0, tail, call)
                               : run_steps(0, tail, part_of(call, first, count));
    }
    if (!status || body == tokens) return status;
    return run_steps(tail, steps_.size(), part_of(call, body, tokens - body));
  }

 private:
  struct Ready {
    Launcher launcher;
    StoredPlan stored;
  };

  union Value {
    const void* address;
    float number;
    int count;
  };

  static bool is_own_product(const Step& step) { return step.problem.m == 0; }

  static bool writes_output(const Step& step) {
    const auto is_output = [](const Argument& x) { return x.source == Source::c; };
    return !step.arguments.size() ||
           std::any_of(step.arguments.begin(), step.arguments.end(), is_output);
  }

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
    const std::int64_t count = std::max<std::int64_t>(1, ceil_div(body, sharing_.tokens));
    return std::min(sharing_.tokens, round_up(ceil_div(body, count), tile));
  }

  static Value value_of(Argument argument, const Call& call, Workspace workspace) {
    Value value{};
    const void* start = nullptr;
    switch (argument.source) {
      case Source::addend: start = call.residual ? call.residual : call.c; break;
      case Source::workspace: start = workspace.data; break;
      case Source::alpha: return value.number = static_cast<float>(call.alpha.real), value;
      case Source::beta: return value.number = static_cast<float>(call.beta.real), value;
      case Source::tokens: return value.count = static_cast<int>(call.problem.n), value;
      case Source::ldb: return value.count = static_cast<int>(call.problem.ldb), value;
      case Source::ldc: return value.count = static_cast<int>(call.problem.ldc), value;
      default: start = call.*operands[int(argument.source)].address;
    }
    if (start) value.address = static_cast<const char*>(start) + argument.offset;
    return value;
  }

  Status start(std::size_t index, const Call& call, Workspace workspace, Stream stream) {
    const Step& step = steps_[index];
    for (std::size_t i = 0; i < step.arguments.size(); ++i) {
      values_[i] = value_of(step.arguments[i], call, workspace);
    }
    return ready_[index].launcher.start(step.launch, call.problem.n, pointers_.data(), stream);
  }

  Status multiply(Blas& blas, std::size_t index, const Call& call, StoredPlan* own,
                  Workspace workspace) {
    const Step& step = steps_[index];
    if (!step.arguments.size()) return blas.multiply(call, own, workspace);
    const std::int64_t tokens = round_up(call.problem.n, sharing_.multiple);
    Problem p = is_own_product(step) ? ungated(call.problem, tokens) : step.problem;
    p.n = tokens;
    if (step.arguments[1].source == Source::b) p.ldb = call.problem.ldb;
    if (step.arguments[2].source == Source::c) p.ldc = call.problem.ldc;
    Call product{{}, p, call.alpha, p.accumulate ? call.beta : 0};
    for (std::size_t i = 0; i < step.arguments.size(); ++i) {
      product.*operands[i].address = value_of(step.arguments[i], call, workspace).address;
    }
    if (!has_bias(p.epilogue)) product.bias = nullptr;
    if (!p.residual) product.residual = nullptr;
    const std::size_t scratch =
        sharing_.even ? round_up(bytes_of(p.out_dtype, p.m * tokens), 256) : scratch_bytes_;
    const Workspace rest{static_cast<char*>(workspace.data) + scratch, workspace.bytes - scratch};
    return blas.multiply(product, is_own_product(step) ? own : &ready_[index].stored, rest);
  }

  Span<Step> steps_;
  Sharing sharing_;
  std::vector<Ready> ready_;
  std::vector<Value> values_;  // a kernel's arguments, and where each lies
  std::vector<void*> pointers_;
  std::size_t scratch_bytes_ = 0, workspace_bytes_ = 0;
  std::uint32_t alignment_ = Libraries::min_alignment;
  bool asks_library_ = false;
};

}  // namespace detail
