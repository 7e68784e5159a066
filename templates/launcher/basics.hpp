// What the launcher needs under either vendor. Nothing in `detail` is public.

enum class Code { ok, bad_argument, not_tuned, no_safe_plan, library_error };

struct Status {
  Code code = Code::ok;
  const char* message = "ok";  // a literal, which outlives the context

  bool ok() const { return code == Code::ok; }
  explicit operator bool() const { return ok(); }
};

// alpha or beta: any real number, or for complex types any complex one.
struct Scalar {
  double real, imag;

  constexpr Scalar(double re, double im = 0) : real(re), imag(im) {}
  template <class T>
  constexpr Scalar(std::complex<T> z) : Scalar(z.real(), z.imag()) {}
  constexpr Scalar(detail::FloatComplex z) : Scalar(z.x, z.y) {}
  constexpr Scalar(detail::DoubleComplex z) : Scalar(z.x, z.y) {}
};

namespace detail {

template <auto destroy>
struct Deleter {
  template <class T>
  void operator()(T* handle) const {
    static_cast<void>(destroy(handle));
  }
};
template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Deleter<destroy>>;

constexpr bool is_fnuz(Type type) {
  return type == Type::fp8_e4m3_fnuz || type == Type::fp8_e5m2_fnuz;
}

constexpr bool is_fp8(Type type) {
  return type == Type::fp8_e4m3 || type == Type::fp8_e5m2 || is_fnuz(type);
}

struct Workspace {
  void* data = nullptr;
  std::size_t bytes = 0;

  Workspace first(std::size_t most) const { return {data, std::min(bytes, most)}; }
};

constexpr bool is_complex(Type type) { return type == Type::complex64 || type == Type::complex128; }

// Rounded up to whole bytes.
constexpr std::int64_t bytes_of(Type type, std::int64_t elements = 1) {
  const std::int64_t bits = bits_of(type);
  return bits % 8 ? (elements * bits + 7) / 8 : elements * (bits / 8);
}

// The rows of C.
constexpr std::int64_t outputs(const Problem& p) {
  return p.experts ? p.k : is_gated(p.epilogue) ? p.m / 2 : p.m;
}

// Whether the library cannot start on it, so that even its default is steps of ours.
constexpr bool is_beyond_library(const Problem& p) { return p.is_quantised() || p.experts; }

// An expert's second product.
constexpr Problem down_of(Problem p) {
  const std::int64_t inner = is_gated(p.epilogue) ? p.m / 2 : p.m;
  p.m = p.k, p.k = p.lda = p.ldb = inner;
  return p;
}

// Whether it is for cublasGemmEx or rocblas_gemm_ex, and not only for an Lt library.
constexpr bool is_classic(const Problem& p) {
  return p.epilogue == Epilogue::none && !p.residual && !is_fp8(p.a_dtype()) && !p.is_quantised();
}

// The output's type, but the library's FP8 products take only a 16-bit bias.
constexpr Type bias_type(const Problem& p) {
  return is_fp8(p.dtype) && !p.is_quantised() && p.out_dtype != Type::fp16 ? Type::bf16
                                                                           : p.out_dtype;
}

constexpr std::int64_t ceil_div(std::int64_t count, std::int64_t each) {
  return (count + each - 1) / each;
}

constexpr std::int64_t round_up(std::int64_t count, std::int64_t multiple) {
  return ceil_div(count, multiple) * multiple;
}

// The type of the sums, and of alpha and beta.
constexpr Type accumulator(const Problem& p) {
  const Type out = p.out_dtype;
  return out == Type::fp64 || out == Type::int32 || is_complex(out) ? out : Type::fp32;
}

// A scalar in the type in which the library reads it. A real type ignores the second number.
union alignas(16) Stored {
  double wide[2];
  float narrow[2];
  std::int32_t whole;

  Stored(Scalar value, const Problem& p) {
    const Type type = accumulator(p);
    if (type == Type::fp64 || type == Type::complex128) {
      wide[0] = value.real, wide[1] = value.imag;
    } else if (type == Type::int32) {
      whole = static_cast<std::int32_t>(value.real);
    } else {
      narrow[0] = static_cast<float>(value.real), narrow[1] = static_cast<float>(value.imag);
    }
  }
};

struct ProblemHash {
  template <class Rest>
  std::size_t operator()(const std::pair<Problem, Rest>& key) const {
    const Problem& p = key.first;
    std::size_t hash = 0;
    for (const std::int64_t size : {p.m, p.n, p.k, p.batch, p.lda, p.ldb, p.ldc}) {
      hash = hash * 1000003 + static_cast<std::size_t>(size);
    }
    return hash;
  }
};
template <class Rest, class Value>
using ByProblem = std::unordered_map<std::pair<Problem, Rest>, Value, ProblemHash>;

// A server sees shapes without end, so what is kept for each is dropped after this many.
constexpr std::size_t max_remembered = 16384;

// The device and library that this process has, as a table would name them.
struct Identity {
  std::string device, architecture;
  int sm_count = 0;
  std::string version;
};

}  // namespace detail
