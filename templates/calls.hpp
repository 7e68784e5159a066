// The arguments of a call, and how they become a problem.

#include <climits>
#include <optional>
#include <type_traits>
#include <utility>

namespace gemm_tuned {
inline namespace v1 {

// Options grow with each release: set their fields by name, not by position.
struct LinearOptions {
  std::optional<std::int64_t> ldx, ldy;  // default: the layer's
};

struct GemmOptions {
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
};

template <class T>
constexpr std::optional<Type> type_of() {
  if (std::is_same_v<T, __half>) return Type::fp16;
  if (std::is_same_v<T, __nv_bfloat16>) return Type::bf16;
  if (std::is_same_v<T, float>) return Type::fp32;
  if (std::is_same_v<T, double>) return Type::fp64;
  return std::nullopt;
}

constexpr Type storage(Type type) { return type == Type::tf32 ? Type::fp32 : type; }

constexpr bool is_16_bit(Type type) { return type == Type::fp16 || type == Type::bf16; }

// Another library's 16-bit types can only be checked by size, and void not at all.
template <class T>
constexpr bool holds(Type type) {
  if constexpr (std::is_void_v<T>) {
    return true;
  } else {
    return type_of<T>() ? type_of<T>() == storage(type) : sizeof(T) == 2 && is_16_bit(type);
  }
}

constexpr char canonical_op(char op) {
  if (op == 'N' || op == 'n') return 'N';
  return op == 'T' || op == 't' || op == 'C' || op == 'c' ? 'T' : '?';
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
  if (p.lda < (p.transa == 'N' ? p.m : p.k) || p.ldb < (p.transb == 'N' ? p.k : p.n) ||
      p.ldc < p.m) {
    return "a leading dimension is smaller than its matrix";
  }
  if (!call.c || (p.k > 0 && (!call.a || !call.b))) return "a pointer is null";
  if (call.c == call.a || call.c == call.b) return "the output is also an input";
  if (p.batch > 1 && outputs_overlap(p)) return "stride_c makes the outputs overlap";
  return nullptr;
}

// Spells equal problems alike, as the tables do.
inline Request request(Problem p, double alpha, const void* a, const void* b, double beta,
                       void* c) {
  p.transa = canonical_op(p.transa);
  p.transb = canonical_op(p.transb);
  p.accumulate = beta != 0;
  if (p.dtype == Type::tf32 && p.out_dtype == Type::fp32) p.out_dtype = Type::tf32;
  if (p.batch == 1) p.stride_a = p.stride_b = p.stride_c = 0;
  const Call call{p, alpha, beta, a, b, c};
  return {call, flaw(call)};
}

template <class X, class W, class Y>
Request request(const Linear& layer, std::int64_t tokens, const X* x, const W* weight, Y* y,
                const LinearOptions& options) {
  Problem p = layer.problem(tokens);
  p.ldb = options.ldx.value_or(p.ldb);
  p.ldc = options.ldy.value_or(p.ldc);
  Request made = request(p, layer.alpha, weight, x, layer.beta, y);
  if (!holds<X>(p.dtype) || !holds<W>(p.dtype) || !holds<Y>(p.out_dtype)) {
    made.error = "a pointer's type is not the layer's";
  }
  return made;
}

template <class In, class Out>
Request request(char transa, char transb, std::int64_t m, std::int64_t n, std::int64_t k,
                double alpha, const In* a, std::int64_t lda, const In* b, std::int64_t ldb,
                double beta, Out* c, std::int64_t ldc, const GemmOptions& options) {
  static_assert(type_of<In>() && type_of<Out>(),
                "use __half, __nv_bfloat16, float or double, or call gemm with a Problem");
  static_assert(std::is_same_v<In, Out> || (sizeof(In) == 2 && std::is_same_v<Out, float>),
                "the output has the inputs' type, or is float for 16-bit inputs");
  if (options.row_major) {  // the transposed product, in the same memory
    std::swap(transa, transb), std::swap(m, n), std::swap(a, b), std::swap(lda, ldb);
  }
  const Type in = options.tf32 && std::is_same_v<In, float> ? Type::tf32 : *type_of<In>();
  // Unsigned, so that sizes too large to be valid wrap round, and are refused with the rest.
  const auto packed = [](std::uint64_t ld, std::uint64_t cols) { return std::int64_t(ld * cols); };
  const auto& stride_a = options.row_major ? options.stride_b : options.stride_a;
  const auto& stride_b = options.row_major ? options.stride_a : options.stride_b;
  Problem p{in, *type_of<Out>(), transa, transb, m, n, k, lda, ldb, ldc, options.batch};
  p.stride_a = stride_a.value_or(packed(lda, canonical_op(transa) == 'N' ? k : m));
  p.stride_b = stride_b.value_or(packed(ldb, canonical_op(transb) == 'N' ? n : k));
  p.stride_c = options.stride_c.value_or(packed(ldc, n));
  return request(p, alpha, a, b, beta, c);
}

struct ProblemHash {
  std::size_t operator()(const Problem& p) const {
    std::size_t hash = 0;
    for (const std::int64_t size : {p.m, p.n, p.k, p.batch, p.lda, p.ldb, p.ldc}) {
      hash = hash * 1000003 + static_cast<std::size_t>(size);
    }
    return hash;
  }
};

}  // namespace detail
}  // namespace v1
}  // namespace gemm_tuned
