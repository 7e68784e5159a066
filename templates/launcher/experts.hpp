// The arguments of a call to an experts layer.

// Each is required if the layer has it, and refused if not. Each is an array of every expert's,
// which lies as a linear layer's does. Set the fields by name.
struct ExpertsOptions {
  detail::Pointer gate_up_bias, down_bias;
  detail::Pointer gate_up_scales, down_scales;
  const std::uint8_t *gate_up_zero_points = nullptr, *down_zero_points = nullptr;
};

namespace detail {

inline const char* flaw_in_options(const Problem& p, const ExpertsOptions& options) {
  const auto is_given = [](bool wanted, const void* first, const void* second) {
    return wanted ? first && second : !first && !second;
  };
  if (!is_given(has_bias(p.epilogue), options.gate_up_bias.get(), options.down_bias.get())) {
    return has_bias(p.epilogue) ? "the layer needs gate_up_bias and down_bias"
                                : "a bias is given, but the epilogue has none";
  }
  if (!is_given(p.is_quantised(), options.gate_up_scales.get(), options.down_scales.get())) {
    return p.is_quantised() ? "the layer needs gate_up_scales and down_scales"
                            : "scales are given, but the layer is not quantised";
  }
  if (!is_given(p.format().zero_points, options.gate_up_zero_points, options.down_zero_points)) {
    return p.format().zero_points ? "the layer needs gate_up_zero_points and down_zero_points"
                                  : "zero points are given, but the layer has none";
  }
  if (!options.gate_up_bias.holds(p.dtype) || !options.down_bias.holds(p.dtype))
    return "a bias's type is not the output's";
  const Type scale = a_scale_type(p);
  if (!options.gate_up_scales.holds(scale) || !options.down_scales.holds(scale)) {
    return wrong_expert_scales;
  }
  return nullptr;
}

inline const char* flaw_in_addresses(const Call& call) {
  if (!call.expert_ids || !call.expert_weights || !call.down) return "a pointer is null";
  for (const void* pointer : {call.a, call.b, call.c, call.down, call.scale_a, call.down_scales}) {
    if (reinterpret_cast<std::uintptr_t>(pointer) % 16)
      return "experts need x, y, weights and scales aligned to 16 bytes";
  }
  return nullptr;
}

template <class X, class W, class Y>
Request request(const Experts& layer, std::int64_t tokens, const X* x,
                const std::int32_t* expert_ids, const float* expert_weights, const W* gate_up,
                const W* down, Y* y, const ExpertsOptions& options) {
  const Problem p = layer.problem(tokens);
  Call call{{gate_up, x, y, options.gate_up_bias.get()}, p, 1, 0};
  call.scale_a = options.gate_up_scales.get(), call.zero_points = options.gate_up_zero_points;
  call.expert_ids = expert_ids, call.expert_weights = expert_weights;
  call.down = down, call.down_bias = options.down_bias.get();
  call.down_scales = options.down_scales.get(), call.down_zero_points = options.down_zero_points;
  const char* error = unsupported(p);
  if (!error) error = flaw(call);
  if (!error) error = flaw_in_options(p, options);
  if (!error && !is_empty(p)) error = flaw_in_addresses(call);
  if (!holds<X>(p.dtype) || !holds_weights<W>(p) || !holds<Y>(p.dtype))
    error = "a pointer's type is not the layer's";
  return {call, error, layer.name};
}

}  // namespace detail
