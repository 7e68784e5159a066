// Every generated header carries these types, so that each stands alone.
#ifndef GEMM_TUNED_TYPES
#define GEMM_TUNED_TYPES 3

#if defined(__HIP_PLATFORM_AMD__) || defined(__HIP__)
#define GEMM_TUNED_HIP 1
#endif

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

namespace gemm_tuned {
inline namespace v3 {

// clang-format off
enum class Type {
  fp16, bf16, fp32, tf32, fp64, fp8_e4m3, fp8_e5m2, int8, int32, complex64, complex128,
  fp8_e4m3_fnuz, fp8_e5m2_fnuz,
  int4, fp4_e2m1, uint8  // only in quantised weights
};
// The bias is added first, and then the activation applies. GELU is the tanh form. A gate activates
// the first half of the product's m rows, multiplies that by the second, and leaves m / 2.
enum class Epilogue {
  none, bias, relu, gelu, bias_relu, bias_gelu,
  swiglu, geglu, clamped_swiglu, bias_swiglu, bias_geglu, bias_clamped_swiglu
};
// Of weights. The manual's pages on FP8 and on 4-bit weights give each layout. An int4 format names
// how many inputs share a scale, and ends in _zp if it has zero points.
enum class Quantization {
  none, fp8_channel, fp8_block,
  int4_g32, int4_g64, int4_g128, int4_channel,
  int4_g32_zp, int4_g64_zp, int4_g128_zp, int4_channel_zp, mxfp4
};
// clang-format on
enum class Pass { forward, backward_weights, backward_activations };
enum class WeightLayout { out_in, in_out };

// Column-major C[m, n] = epilogue(alpha * op(A) * op(B) + beta * C), `batch` times.
struct Problem {
  Type dtype, out_dtype;
  char transa, transb;  // 'N', 'T', or for complex types 'C'
  std::int64_t m, n, k;
  std::int64_t lda, ldb, ldc;
  std::int64_t batch = 1, stride_a = 0, stride_b = 0, stride_c = 0;  // no batch, no strides
  bool accumulate = false;                                           // beta is not zero
  Epilogue epilogue = Epilogue::none;
  bool residual = false;  // beta scales another matrix, which lies as C does and may be C
  std::optional<Type> weight_dtype = {};           // A's, where that is not `dtype`
  Quantization quantization = Quantization::none;  // of A. A B in FP8 then has scales too.
  bool quantize_inputs = false;                    // a plan may round a 16-bit B to FP8
  // If there are any, this is one expert's first product, and C is the whole layer's output.
  std::int64_t experts = 0, top_k = 0;

  constexpr bool is_quantised() const { return quantization != Quantization::none; }
  constexpr Type a_dtype() const {
    if (quantization == Quantization::mxfp4) return Type::fp4_e2m1;
    if (quantization >= Quantization::int4_g32) return Type::int4;
    return is_quantised() ? Type::fp8_e4m3 : weight_dtype.value_or(dtype);
  }
};

constexpr bool operator==(const Problem& x, const Problem& y) {
  return x.m == y.m && x.n == y.n && x.k == y.k && x.dtype == y.dtype &&
         x.out_dtype == y.out_dtype && x.transa == y.transa && x.transb == y.transb &&
         x.lda == y.lda && x.ldb == y.ldb && x.ldc == y.ldc && x.batch == y.batch &&
         x.stride_a == y.stride_a && x.stride_b == y.stride_b && x.stride_c == y.stride_c &&
         x.accumulate == y.accumulate && x.epilogue == y.epilogue && x.residual == y.residual &&
         x.a_dtype() == y.a_dtype() && x.quantization == y.quantization &&
         x.quantize_inputs == y.quantize_inputs && x.experts == y.experts && x.top_k == y.top_k;
}
constexpr bool operator!=(const Problem& x, const Problem& y) { return !(x == y); }

enum class Kind {
  library_default,  // cublasGemmEx or rocblas_gemm_ex, left to choose
  classic,          // the same, with `algo` as its id or solution index
  lt,               // cublasLtMatmul, with the algorithm that has these nine attributes
  heuristic,        // the default, as cuBLASLt's or hipBLASLt's first heuristic
  solution,         // hipblasLtMatmul, with the solution whose index is `algo`
};

struct Plan {
  Kind kind = Kind::library_default;
  int algo = -1, tile = 0, split_k = 1, reduction = 0, swizzle = 0, option = 0, stages = 0;
  int inner_shape = 0, cluster = 0;
};

// Made from a whole array, it needs no count, which a merge of two branches could falsify.
template <class T>
struct Span {
  const T* first = nullptr;
  std::size_t count = 0;

  constexpr Span() = default;
  constexpr Span(const T* items, std::size_t size) : first(items), count(size) {}
  template <std::size_t size>
  constexpr Span(const T (&items)[size]) : first(items), count(size) {}

  constexpr const T* begin() const { return first; }
  constexpr const T* end() const { return first + count; }
  constexpr std::size_t size() const { return count; }
  constexpr const T& operator[](std::size_t i) const { return first[i]; }
};

template <class T, std::size_t... i>
constexpr std::array<T, sizeof...(i)> array_of(const T* items, std::index_sequence<i...>) {
  return {items[i]...};
}
template <class T, std::size_t size>
constexpr std::array<T, size> array_of(const T (&items)[size]) {
  return array_of(items, std::make_index_sequence<size>{});
}

// What a call has to give a step: addresses, then two floats and three ints. The addend is what
// beta scales: the residual, or else C.
enum class Source {
  a,
  b,
  c,
  bias,
  residual,
  addend,
  workspace,
  scale_a,
  scale_b,
  zero_points,
  expert_ids,
  expert_weights,
  down,
  down_bias,
  down_scales,
  down_zero_points,
  alpha,
  beta,
  tokens,
  ldb,
  ldc
};

struct Argument {
  Source source;
  std::int64_t offset = 0;  // in bytes. A null address stays null.
};

// How to start a generated kernel.
struct Launch {
  const char* name = nullptr;  // null where there is none
  int architecture = 0;        // the oldest that it can be compiled for: 80 for sm_80
  unsigned blocks = 0, threads = 0, cluster = 1, shared_bytes = 0;
  bool overlap = false;  // programmatic dependent launch
};

// A kernel, or else a product by the library, whose arguments are A, B, C, bias and residual,
// and then a quantised problem's two scales.
struct Step {
  Launch launch;
  Span<Argument> arguments;
  Problem problem = {};  // at the most tokens that it serves
  Plan plan = {};
};

// Steps that hold only so many tokens run once for each share of them. Library calls may need a
// `multiple` of tokens, and so be given a few more. Those must not reach y, so such a count ends
// with a tail, which has the last steps to itself.
struct Sharing {
  std::int64_t tokens = 0;  // the most in a share; 0 where steps are not repeated
  std::int64_t multiple = 1, tail_tokens = 0;
  std::size_t tail_steps = 0;
};

// One problem, or the same one at each token count of an interval.
struct Row {
  const char* layer;
  Pass pass;
  std::int64_t first_tokens, last_tokens;  // both included; 0 where the layer has no token count
  Problem problem;                         // at `last_tokens`
  Plan plan;                               // the best that the library has
  bool default_is_wrong = false;
  Span<Step> steps = {};          // what beat the library's plan, if anything did
  std::size_t scratch_bytes = 0;  // of the workspace, which they keep from the library
  Sharing sharing = {};

  // Which size an interval runs along. A weight's gradient sums over the tokens.
  constexpr auto axis() const { return pass == Pass::backward_weights ? &Problem::k : &Problem::n; }

  constexpr Problem problem_at(std::int64_t count) const {
    Problem p = problem;
    if (first_tokens < last_tokens) p.*axis() = count;
    return p;
  }

  constexpr bool covers(const Problem& p) const {
    const std::int64_t count = p.*axis();
    return (first_tokens == last_tokens || (first_tokens <= count && count <= last_tokens)) &&
           problem_at(count) == p;
  }

  constexpr bool is_narrower_than(const Row& other) const {
    return last_tokens - first_tokens < other.last_tokens - other.first_tokens;
  }
};

struct Target {
  const char* device;
  const char* architecture;
  int sm_count;  // or compute units
  const char* library;
  const char* version;
};

// The cublasGemmAlgo_t, or rocBLAS's index, for forward, backward_weights and backward_activations.
struct ClassicIds {
  const char* layer;
  std::array<int, 3> ids;
};

// A config's results for one target.
struct Table {
  Target target;
  Span<Row> rows;
  Span<ClassicIds> classic = {};
};

// The kernel that applies a gate, on any card, to a product that the library left in the workspace.
struct Gate {
  Type out_dtype;
  Epilogue epilogue;
  std::int64_t m;
  Span<Step> steps;
};

// The default of a quantised layer or of experts, for any card, token count and strides.
struct Portable {
  Problem problem;  // at one token, packed, and with no rounding
  Span<Step> steps;
  std::size_t scratch_bytes;
  Sharing sharing;
};

// Weights on which a library's default was seen to be wrong. It goes wrong in how it splits K, so
// they are at risk at any token count, stride or card.
struct Suspect {
  const char* library;
  const char* architecture;
  Type dtype, out_dtype;
  std::int64_t m, k;
  std::int64_t n;  // of a weight's gradient, which has the weights' shape in m and n; or else 0
};

struct Tables : Span<Table> {
  std::size_t workspace_bytes = 0;
  bool overlap = false;
  Span<Suspect> suspects = {};
  Span<Gate> gates = {};
  Span<Portable> portables = {};
};

// The compiled kernels of a config's NAME_kernels.cu.
struct Kernel {
  const char* name;
  const void* function;
};
struct Kernels : Span<Kernel> {
  constexpr Kernels(const Kernel* kernels, std::size_t size) : Span<Kernel>(kernels, size) {}
  template <std::size_t size>
  constexpr Kernels(const Kernel (&kernels)[size]) : Span<Kernel>(kernels) {}
};

struct Layer {
  const char* name;
};

// Row-major y[tokens, out] = epilogue(alpha * x[tokens, in] * transpose(W) + beta * y), where a
// residual takes the place of the second y.
struct Linear : Layer {
  Type dtype, out_dtype;
  std::int64_t in_features, out_features;
  WeightLayout weight_layout;
  std::int64_t ldx, ldy;
  double alpha = 1, beta = 0;
  Epilogue epilogue = Epilogue::none;
  bool residual = false;
  std::optional<Type> weight_dtype = {};
  Quantization quantization = Quantization::none;
  bool quantize_inputs = false;

  constexpr Problem problem(std::int64_t tokens) const {
    const bool out_in = weight_layout == WeightLayout::out_in;
    const char transa = out_in ? 'T' : 'N';
    const std::int64_t m = out_features, n = tokens, k = in_features, lda = out_in ? k : m;
    // clang-format off
    return {dtype, out_dtype, transa, 'N', m, n, k, lda, ldx, ldy, /*batch=*/1, 0, 0, 0,
            /*accumulate=*/beta != 0, epilogue, residual, weight_dtype, quantization,
            quantize_inputs};
    // clang-format on
  }
};

// y[token] = the sum over its top_k experts of weight * down(gate(gate_up(x[token]))).
struct Experts : Layer {
  Type dtype;
  std::int64_t experts, top_k, hidden_size, intermediate_size;
  Epilogue epilogue = Epilogue::swiglu;
  Quantization quantization = Quantization::none;

  constexpr Problem problem(std::int64_t tokens) const {
    const std::int64_t k = hidden_size;
    Problem p{dtype, dtype, 'T', 'N', 2 * intermediate_size, tokens, k, k, k, k};
    p.epilogue = epilogue, p.quantization = quantization, p.experts = experts, p.top_k = top_k;
    return p;
  }
};

// Which row runs a problem: the narrowest that covers it. Of equals, the layer's own or the first.
struct Lookup {
  Problem problem;
  const char* layer = "";
  const Row* row = nullptr;
  bool found = false;

  // Says whether it is the best so far.
  constexpr bool offer(const Row& other) {
    if (!other.covers(problem) || (found && !prefers(other))) return false;
    row = &other;
    return found = true;
  }

  constexpr bool prefers(const Row& other) const {
    const std::string_view own = layer;
    return other.is_narrower_than(*row) ||
           (!row->is_narrower_than(other) && other.layer == own && row->layer != own);
  }
};

// The row for a problem, or null.
constexpr const Row* find(const Table& table, const Problem& problem) {
  Lookup lookup{problem};
  for (const Row& row : table.rows) lookup.offer(row);
  return lookup.row;
}

// A layer's row, or null if it has none, or has several problems. 0 tokens stands for any count.
constexpr const Row* find(const Table& table, const Layer& layer, std::int64_t tokens = 0,
                          Pass pass = Pass::forward) {
  Lookup lookup{};
  for (const Row& row : table.rows) {
    const bool covers = tokens == 0 || (row.first_tokens <= tokens && tokens <= row.last_tokens);
    if (!covers || row.pass != pass || std::string_view(row.layer) != layer.name) continue;
    if (lookup.found && (tokens == 0 || !row.covers(lookup.problem))) return nullptr;
    lookup.problem = row.problem_at(tokens == 0 ? row.last_tokens : tokens);
    lookup.offer(row);
  }
  return lookup.row;
}

}  // namespace v3
}  // namespace gemm_tuned

#elif GEMM_TUNED_TYPES != 3
#error "These headers come from different versions of gemm-tuner. Render every config again."
#endif  // GEMM_TUNED_TYPES
