// The arguments of a call, and how they become a problem.

// Options grow with each release: set their fields by name, not by position.
struct LinearOptions {
  detail::Pointer bias, residual;  // required if the layer has them, and refused if not
  // For FP8, one number each in device memory, aligned to 16 bytes; default 1.
  // `scale_y` is for an FP8 output.
  const float *scale_x = nullptr, *scale_weight = nullptr, *scale_y = nullptr;
  std::optional<std::int64_t> ldx, ldy;  // default: the layer's. A residual has y's.
  // A quantised layer takes these instead, as its row of `weight_formats` says. Its scales are
  // [ceil(out / rows), ceil(in / depth) + tail], and also aligned to 16 bytes.
  detail::Pointer weight_scales;
  const std::uint8_t* zero_points = nullptr;
  // For an x in FP8: [tokens], or by block [tokens, ceil(in / 128)].
  const float* x_scales = nullptr;
  // Rows after y's last that the call may overwrite. With scales by block, 3 save it a copy of y.
  std::int64_t spare_rows = 0;
};

// What a product may read besides A, B and C.
struct ExtraInputs {
  detail::Pointer bias;  // a number for each row of a column-major C, or column of a row-major one
  detail::Pointer residual;  // what beta scales in place of C. It lies as C does.
  const float *scale_a = nullptr, *scale_b = nullptr, *scale_c = nullptr;
};

struct GemmOptions : ExtraInputs {
  Epilogue epilogue = Epilogue::none;
  std::int64_t batch = 1;
  std::optional<std::int64_t> stride_a, stride_b, stride_c;  // default: packed
  bool tf32 = false;                                         // multiply floats as tf32
  bool row_major = false;                                    // all three matrices are
};

namespace detail {

// A call, or why its arguments do not make one.
struct Request {
  Call call;
  const char* error = nullptr;
  const char* layer = "";
};

constexpr char canonical_op(char op, Type type) {
  if (op == 'N' || op == 'n') return 'N';
  if (op == 'C' || op == 'c') return is_complex(type) ? 'C' : 'T';
  return op == 'T' || op == 't' ? 'T' : '?';
}

constexpr bool is_empty(const Problem& p) { return p.m == 0 || p.n == 0 || p.batch == 0; }

constexpr bool outputs_overlap(const Problem& p) {
  const bool one_after_another = p.stride_c >= (p.n - 1) * p.ldc + p.m;
  return !one_after_another && !(p.stride_c >= p.m && p.stride_c <= (p.ldc - p.m) / (p.batch - 1));
}

inline const char* flaw(const Call& call) {
  const Problem& p = call.problem;
  if (p.transa == '?' || p.transb == '?') return "a transpose is not N, T or C";
  for (const std::int64_t size : {p.m, p.n, p.k, p.batch, p.lda, p.ldb, p.ldc}) {
    if (size < 0 || size > INT_MAX) return "a size is negative, or does not fit in 32 bits";
  }
  if (is_empty(p)) return nullptr;
  if (p.lda < like_a(p).rows || p.ldb < like_b(p).rows || p.ldc < like_c(p).rows) {
    return "a leading dimension is smaller than its matrix";
  }
  if (!call.c || (p.k > 0 && (!call.a || !call.b))) return "a pointer is null";
  if (p.batch > 1 && outputs_overlap(p)) return "stride_c makes the outputs overlap";
  return nullptr;
}

inline const char* flaw_in_scales(const Call& call) {
  const Problem& p = call.problem;
  if (!p.is_quantised()) {
    if (!is_fp8(p.dtype) && (call.scale_a || call.scale_b)) return "only FP8 inputs take a scale";
  } else if (!call.scale_a) {
    return "a quantised layer needs weight_scales";
  } else if (!is_empty(p) && is_fp8(p.dtype) != (call.scale_b != nullptr)) {
    return call.scale_b ? "only an x in FP8 takes x_scales" : "an x in FP8 needs x_scales";
  }
  if (!is_fp8(p.out_dtype) && call.scale_c) return "only an FP8 output takes a scale";
  for (const void* scale : {call.scale_a, call.scale_b, call.scale_c}) {
    if (reinterpret_cast<std::uintptr_t>(scale) % 16) return "a scale is not aligned to 16 bytes";
  }
  return nullptr;
}

inline const char* flaw_in_types(const Call& call, const ExtraInputs& extras) {
  const Problem& p = call.problem;
  if (!gives(p.is_quantised() ? p.dtype : p.a_dtype(), p.dtype, p.out_dtype))
    return "these types do not make a product";
  if (const char* reason = unsupported(p)) return reason;
  if (!is_complex(p.dtype) && (call.alpha.imag != 0 || call.beta.imag != 0)) {
    return "alpha or beta is complex, but the matrices are real";
  }
  if (p.out_dtype == Type::int32 &&
      (call.alpha.real != 1 || (p.accumulate && call.beta.real != 1))) {
    return "an int32 output takes alpha 1 and beta 0 or 1";
  }
  if (is_fp8(p.out_dtype) && p.accumulate) return "an FP8 output cannot take a beta";
  if (const char* reason = flaw_in_scales(call)) return reason;
  if (!extras.bias.holds(bias_type(p))) {
    return is_fp8(p.dtype) && !p.is_quantised()
               ? "an FP8 product's bias is bf16, or fp16 with an fp16 output"
               : "the bias's type is not the output's";
  }
  return extras.residual.holds(p.out_dtype) ? nullptr : "the residual's type is not the output's";
}

inline const char* flaw_in_epilogue(const Call& call) {
  const Problem& p = call.problem;
  if (has_bias(p.epilogue) != (call.bias != nullptr)) {
    return call.bias ? "a bias is given, but the epilogue has none" : "the epilogue needs a bias";
  }
  if (is_gated(p.epilogue) && (p.accumulate || p.batch > 1 || p.transb != 'N')) {
    return "a gate is for linear layers with no beta or residual";
  }
  if (needs_experts(p.epilogue)) return "relu2 is only for experts";
  if (p.residual != (call.residual != nullptr)) {
    return call.residual ? "a residual is given, but the layer has none"
                         : "the layer needs a residual";
  }
  return p.residual && !p.accumulate ? "beta scales the residual, so it cannot be 0" : nullptr;
}

// Spells equal problems alike, as the tables do.
inline Request request(Problem p, Scalar alpha, const void* a, const void* b, Scalar beta, void* c,
                       const ExtraInputs& extras) {
  p.transa = canonical_op(p.transa, p.dtype);
  p.transb = canonical_op(p.transb, p.dtype);
  p.accumulate = beta.real != 0 || beta.imag != 0;
  if (!p.accumulate) beta = 0;  // For a complex128 beta of -0, cuBLAS would read C.
  if (p.dtype == Type::tf32 && p.out_dtype == Type::fp32) p.out_dtype = Type::tf32;
  if (p.batch == 1) p.stride_a = p.stride_b = p.stride_c = 0;
  const Operands given{a,
                       b,
                       c,
                       extras.bias.get(),
                       extras.residual.get(),
                       extras.scale_a,
                       extras.scale_b,
                       extras.scale_c};
  Request made{{given, p, alpha, beta}};
  made.error = flaw(made.call);
  if (!made.error) made.error = flaw_in_types(made.call, extras);
  if (!made.error && !is_empty(p)) made.error = flaw_in_epilogue(made.call);
  return made;
}

// A problem's call has no place for all that a quantised layer, or one of experts, takes.
inline Request plain_request(const Problem& p, Scalar alpha, const void* a, const void* b,
                             Scalar beta, void* c, const ExtraInputs& extras) {
  Request made = request(p, alpha, a, b, beta, c, extras);
  if (is_beyond_library(p))
    made.error = "this problem runs only as its layer, by `linear` or `experts`";
  return made;
}

template <class X, class W, class Y>
Request request(const Linear& layer, std::int64_t tokens, const X* x, const W* weight, Y* y,
                const LinearOptions& options) {
  Problem p = layer.problem(tokens);
  p.ldb = options.ldx.value_or(p.ldb);
  p.ldc = options.ldy.value_or(p.ldc);
  const bool quantised = p.is_quantised();
  const ExtraInputs extras{
      options.bias, options.residual,
      quantised ? static_cast<const float*>(options.weight_scales.get()) : options.scale_weight,
      quantised ? options.x_scales : options.scale_x, options.scale_y};
  Request made = request(p, layer.alpha, weight, x, layer.beta, y, extras);
  made.layer = layer.name;
  made.call.spare_rows = std::clamp<std::int64_t>(options.spare_rows, 0, 3);  // no plan uses more
  made.call.zero_points = options.zero_points;
  if (p.format().zero_points != (options.zero_points != nullptr)) {
    made.error = options.zero_points ? "zero_points are given, but the layer has none"
                                     : "the layer needs zero_points";
  }
  if (quantised && (options.scale_weight || options.scale_x)) {
    made.error = "a quantised layer takes weight_scales and x_scales, not scale_weight or scale_x";
  } else if (!quantised && (options.weight_scales.get() || options.x_scales)) {
    made.error = "only a quantised layer takes weight_scales or x_scales";
  } else if (!options.weight_scales.holds(a_scale_type(p))) {
    made.error = wrong_weight_scales;
  }
  if (!holds<X>(p.dtype) || !holds_weights<W>(p) || !holds<Y>(p.out_dtype)) {
    made.error = "a pointer's type is not the layer's";
  }
  return made;
}

template <class A, class B, class C>
Request request(char transa, char transb, std::int64_t m, std::int64_t n, std::int64_t k,
                Scalar alpha, const A* a, std::int64_t lda, const B* b, std::int64_t ldb,
                Scalar beta, C* c, std::int64_t ldc, GemmOptions options) {
  static_assert(type_of<A>() && type_of<B>() && type_of<C>(),
                "use CUDA's, HIP's or C++'s own element types, or call gemm with a Problem");
  static_assert(gives(*type_of<A>(), *type_of<B>(), *type_of<C>()),
                "these inputs cannot give this output");
  if (options.row_major) {  // the transposed product, in the same memory
    options.row_major = false;
    std::swap(options.stride_a, options.stride_b), std::swap(options.scale_a, options.scale_b);
    return request(transb, transa, n, m, k, alpha, b, ldb, a, lda, beta, c, ldc, options);
  }
  const Type in = options.tf32 && std::is_same_v<B, float> ? Type::tf32 : *type_of<B>();
  // Unsigned, so that sizes too large to be valid wrap round, and are refused with the rest.
  const auto packed = [](std::uint64_t ld, std::uint64_t cols) { return std::int64_t(ld * cols); };
  Problem p{in, *type_of<C>(), transa, transb, m, n, k, lda, ldb, ldc, options.batch};
  p.stride_a = options.stride_a.value_or(packed(lda, canonical_op(transa, in) == 'N' ? k : m));
  p.stride_b = options.stride_b.value_or(packed(ldb, canonical_op(transb, in) == 'N' ? n : k));
  p.stride_c = options.stride_c.value_or(packed(ldc, n));
  p.epilogue = options.epilogue;
  p.residual = options.residual.get() != nullptr;
  if (type_of<A>() != type_of<B>()) p.weight_dtype = type_of<A>();
  return request(p, alpha, a, b, beta, c, options);
}

}  // namespace detail
