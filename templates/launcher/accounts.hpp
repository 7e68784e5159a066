// What `explain` says of a call. It goes through the same choices as `Context::run`.

inline Explanation Context::account(const detail::Request& request) const {
  if (!status_) return {nullptr, status_.message};
  if (request.error) return {nullptr, request.error};
  const Problem& p = request.call.problem;
  const char* clash = detail::is_empty(p) ? nullptr : detail::aliasing(request.call, workspace_);
  if (clash) return {nullptr, clash};
  const detail::Route* route = mode_ == Mode::off ? nullptr : routes_.search(p, request.layer);
  if (is_invariant_ &&
      (!route || route->against_steps(detail::alignment_of(request.call), workspace_))) {
    return invariant_account(request.call, route);
  }
  const detail::Defaults::Found ready = defaults_.find(p, workspace_);
  const detail::Fallbacks::Found fallback = fallback_for(request.call, route);
  const char* lack = fallback.route ? nullptr : ready.lack;
  const char* setback = fallback.route ? nullptr : ready.setback;
  const std::string instead = fallback.words();
  if (lack && (!route || route->against_steps(detail::alignment_of(request.call), workspace_))) {
    return {nullptr, std::string(lack) + "; nothing runs"};
  }
  if (!route) {
    const std::string reason = mode_ == Mode::off ? miss() : why_no_row(p);
    if (fallback.route) return {nullptr, reason + "; " + instead + " runs"};
    const char* why_slow = setback ? setback : fallback.setback;
    return account_of_miss(p, why_slow ? reason + ", and " + why_slow : reason);
  }

  const Row& row = *route->row;
  const std::uint32_t alignment = detail::alignment_of(request.call);
  std::string what = "the tuned plan runs";
  if (const char* no_steps = route->against_steps(alignment, workspace_); !no_steps) {
    const bool one_kernel = row.steps.size() == 1 && row.steps[0].launch.name;
    what = one_kernel ? "the generated kernel runs" : "the generated steps run";
  } else if (fallback.route) {
    what = instead + " runs, since " + no_steps;
  } else if (const char* no_plan = against_library(*route, alignment, setback)) {
    return account_of_miss(p, no_plan);
  } else if (row.steps.size()) {
    what = (detail::is_beyond_library(p) ? "the default" : "the best library plan") +
           (" runs, since " + std::string(no_steps));
  } else if (row.plan.kind == Kind::library_default || row.plan.kind == Kind::heuristic) {
    what = "the default runs, as nothing beat it";
  }
  if (route->failure) what += std::string("; but a launch has failed: ") + route->failure;
  return {&row, row.layer + (": " + what)};
}

inline Explanation Context::invariant_account(const detail::Call& call,
                                              const detail::Route* route) const {
  const std::uint32_t alignment = detail::alignment_of(call);
  const detail::Fallbacks::Found band = fallback_for(call, route);
  const std::string what = band.words();
  if (route && !against_pinned(*route, alignment)) {
    return {route->row, route->row->layer + std::string(": the tuned plan runs")};
  }
  if (!band.route)
    return {nullptr, why_refused(route, band, alignment) + std::string("; nothing runs")};
  if (!route) return {nullptr, std::string(miss()) + "; " + what + " runs"};
  return {route->row,
          route->row->layer + (": " + what + " runs, since " + against_pinned(*route, alignment))};
}

inline std::string Context::why_no_row(const Problem& p) const {
  for (const auto& route : routes_.all()) {
    Problem other = route->row->problem;
    other.m = p.m, other.n = p.n, other.k = p.k;
    if (route->row->covers(other)) {
      return "this shape is tuned with other types, transposes, strides, beta or epilogue";
    }
  }
  if (unmatched_.empty()) return miss();
  return routes_.all().empty() ? unmatched_ : miss() + (", and one config has " + unmatched_);
}

inline Explanation Context::account_of_miss(const Problem& p, std::string reason) const {
  if (is_strict()) return {nullptr, reason + "; nothing runs"};
  if (!blas_.is_suspect(p)) return {nullptr, reason + "; the default runs"};
  reason += "; the default was found wrong for these weights, so ";
  return {nullptr,
          reason + (detail::Libraries::can_keep_k_whole ? "K is not split" : "nothing runs")};
}
