// Runs one product by the vendor's libraries: by a stored plan, or else by their default.

namespace detail {

struct StoredPlan {
  Plan plan;
  Matmul matmul;

  bool is_pinned() const { return plan.kind == Kind::lt || plan.kind == Kind::solution; }
};

class Blas {
 public:
  Status open(Identity& here, Stream stream) {
    const Status status = libraries_.open(here);
    architecture_ = here.architecture, stream_ = stream;
    return status;
  }

  Status use(Stream stream, Workspace workspace) {
    stream_ = stream, workspace_.reset();
    const Status status = libraries_.use(stream, workspace);
    if (status) workspace_ = workspace;
    return status;
  }

  Stream stream() const { return stream_; }

  // Says whether the library still accepts the plan.
  bool prepare(StoredPlan& stored, const Problem& p, const Plan& plan) {
    stored.plan = plan;
    return !stored.is_pinned() || stored.matmul.pin(libraries_.lt(), p, plan);
  }

  // Says whether it has any that needs no workspace.
  bool has_plan(const Problem& p) {
    return !beyond_lt(p, architecture_) && look_up(p, 256, /*unsplit=*/false, 0);
  }

  // Where a suspect can only be refused, suspicion stops at the architecture, as kernels do.
  void suspect(const Suspect& wrong) {
    if (std::string_view(wrong.library) != Libraries::name) return;
    if (Libraries::can_keep_k_whole || wrong.architecture == architecture_) {
      suspects_.push_back(wrong);
    }
  }

  bool is_suspect(const Problem& p) const {
    return std::any_of(suspects_.begin(), suspects_.end(), [&p](const Suspect& wrong) {
      return (wrong.k == p.k || wrong.n == p.n) && !is_beyond_library(p) && wrong.m == p.m &&
             wrong.dtype == p.dtype && wrong.out_dtype == p.out_dtype;
    });
  }

  // With no stored plan, the default runs.
  Status multiply(const Call& call, StoredPlan* stored, Workspace workspace) {
    if (stored && stored->is_pinned()) {
      return stored->matmul.run(libraries_.lt(), call, workspace, stream_);
    }
    const Plan plan = stored ? stored->plan : Plan{};
    if (plan.kind == Kind::classic) return gemm_ex(call, plan.algo, workspace);
    const bool unsplit = !stored && is_suspect(call.problem);
    if (unsplit || plan.kind == Kind::heuristic || !is_classic(call.problem)) {
      return run_suggestion(call, workspace, unsplit);
    }
    return gemm_ex(call, Libraries::default_algo, workspace);
  }

 private:
  // It takes its workspace from the handle, which keeps that until a call needs another.
  Status gemm_ex(const Call& call, int algo, Workspace workspace) {
    if (!workspace_ || workspace.data != workspace_->data || workspace.bytes != workspace_->bytes) {
      if (const Status status = use(stream_, workspace); !status) return status;
    }
    return libraries_.gemm_ex(call, algo);
  }

  // Pointers that suit the suggestion that tuning checked get that one.
  Status run_suggestion(const Call& call, Workspace workspace, bool unsplit) {
    const Problem& p = call.problem;
    if (const char* lack = beyond_lt(p, architecture_)) return {Code::library_error, lack};
    const std::uint32_t alignment = alignment_of(call);
    Matmul* matmul = nullptr;
    if (alignment >= 16 && alignment < 256) matmul = look_up(p, 256, unsplit, workspace.bytes);
    if (!matmul || matmul->alignment() > alignment) {
      matmul = look_up(p, alignment, unsplit, workspace.bytes);
    }
    if (matmul) return matmul->run(libraries_.lt(), call, workspace, stream_);
    if (!unsplit)
      return {Code::library_error, "the library has no plan for this problem and alignment"};
    return {Code::no_safe_plan,
            "the default was found wrong for these weights, and no plan is known to be safe"};
  }

  // Asking takes tens of microseconds, so the answer is kept.
  Matmul* look_up(const Problem& p, std::uint32_t alignment, bool unsplit, std::size_t bytes) {
    const std::pair key{p, std::tuple{alignment, unsplit, bytes}};
    const auto known = suggestions_.find(key);
    if (known != suggestions_.end()) return &known->second;
    Matmul matmul;
    if (!matmul.pick(libraries_.lt(), p, alignment, bytes, unsplit, stream_)) return nullptr;
    if (suggestions_.size() >= max_remembered) suggestions_.clear();
    return &suggestions_.emplace(key, std::move(matmul)).first->second;
  }

  Libraries libraries_;
  Stream stream_{};
  std::optional<Workspace> workspace_;  // the handle's
  std::string architecture_;
  std::vector<Suspect> suspects_;
  ByProblem<std::tuple<std::uint32_t, bool, std::size_t>, Matmul> suggestions_;
};

}  // namespace detail
