// Runs every row of a config's first table through the launcher, as a user would call it, and
// checks each output. An interval runs at its ends and its middle. Prints a line for each call:
// "LAYER | STATUS | right or wrong | EXPLANATION".
// Arguments: offset=ELEMENTS, workspace=BYTES, threads=COUNT, every=ROWS, spare=ROWS,
// tokens=COUNT (in place of each row's), require, insist, off, in_place, row_major, blocking,
// match, and with -DREAL_GPU, graph.
#include <atomic>
#include <cstdio>
#include <cstring>
#include <list>
#include <map>
#include <set>
#include <thread>

#include "driven.hpp"
#include "product.hpp"

using namespace gemm_tuned;

namespace {

std::map<std::string, long> flags;

long flag(const char* name) { return flags.count(name) ? flags.at(name) : 0; }

template <class Call>
Status captured_if_asked([[maybe_unused]] cudaStream_t stream, Call call) {
#ifdef REAL_GPU
  if (flag("graph")) {
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    const Status status = call();
    if (cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiate(&replay, graph, 0) ||
        cudaGraphLaunch(replay, stream)) {
      return {Code::library_error, "the capture failed"};
    }
    return status;
  }
#endif
  return call();
}

Problem problem_at(const Row& row, std::int64_t tokens) {
  Problem p = row.problem_at(tokens);
  if (flag("tokens")) p.n = tokens;
  return p;
}

struct Case : Product {
  const Row& row;
  const Linear* layer = nullptr;
  Number alpha, beta;
  Status status{Code::bad_argument, "the test has no call with these types"};
  Explanation why;

  Case(const Row& source, std::int64_t tokens)
      : Product(problem_at(source, tokens), flag("offset"), flag("spare")), row(source) {
    const bool whole = p.out_dtype == Type::int32;
    const double turn = p.dtype == Type::complex64 || p.dtype == Type::complex128;
    alpha = {whole ? 1.0 : 2.0, turn};
    if (p.accumulate) beta = {whole ? 1.0 : -1.0, 2 * turn};
    for (const Linear& linear : driven::layers) {
      if (row.pass != Pass::forward || std::strcmp(linear.name, row.layer)) continue;
      layer = &linear, alpha = linear.alpha, beta = linear.beta;
    }
  }

  const Buffer& addend() const { return p.residual && !flag("in_place") ? residual : c; }

  const void* shift() const { return biased ? bias.device : nullptr; }

  template <class A, class B, class C>
  void call_layer(Context& ctx, cudaStream_t stream, const A* left, const B* right, C* out) {
    LinearOptions options;
    options.bias = shift(), options.scale_weight = scale(0), options.scale_x = scale(1),
    options.scale_y = scale(2), options.spare_rows = spare_rows;
    if (quantised) options.weight_scales = (const void*)weight_scales.device;
    if (nibbles) {
      options.weight_scales = nibbles->scales(), options.zero_points = nibbles->zero_points();
    }
    if (quantised && x_is_fp8) options.x_scales = reinterpret_cast<const float*>(x_scales.device);
    if (p.residual) options.residual = reinterpret_cast<const C*>(addend().device);
    status = captured_if_asked(stream,
                               [&] { return ctx.linear(*layer, p.n, right, left, out, options); });
    why = ctx.explain(*layer, p.n, right, left, out, options);
  }

  template <class A, class B, class C>
  void call(Context& ctx, cudaStream_t stream, const A* left, const B* right, C* out) {
    if (layer) return call_layer(ctx, stream, left, right, out);
    GemmOptions options;
    options.epilogue = p.epilogue, options.bias = shift();
    options.scale_a = scale(0), options.scale_b = scale(1), options.scale_c = scale(2);
    options.batch = p.batch, options.tf32 = p.dtype == Type::tf32;
    options.stride_a = p.stride_a, options.stride_b = p.stride_b, options.stride_c = p.stride_c;
    const auto gemm = [&](auto... arguments) {
      status = captured_if_asked(stream,
                                 [&] { return ctx.gemm(arguments..., beta, out, p.ldc, options); });
      why = ctx.explain(arguments..., beta, out, p.ldc, options);
    };
    if (!flag("row_major"))
      return gemm(p.transa, p.transb, p.m, p.n, p.k, alpha, left, p.lda, right, p.ldb);
    options.row_major = true;
    std::swap(options.stride_a, options.stride_b), std::swap(options.scale_a, options.scale_b);
    gemm(p.transb, p.transa, p.n, p.m, p.k, alpha, right, p.ldb, left, p.lda);
  }

  template <class T>
  static bool holds(const Buffer& buffer) {
    return buffer.type == data_types[int(*detail::type_of<T>())];
  }

  template <class A, class B, class... Outputs>
  void call_if_typed(Context& ctx, cudaStream_t stream) {
    if (!holds<A>(a) || !holds<B>(b)) return;
    ((holds<Outputs>(c)
          ? call(ctx, stream, (const A*)a.device, (const B*)b.device, (Outputs*)c.device)
          : void()),
     ...);
  }

  void launch(Context& ctx, cudaStream_t stream) {
    if (quantised)
      return call_layer(ctx, stream, (const std::uint8_t*)(nibbles ? nibbles->packed : a).device,
                        (const void*)b.device, (void*)c.device);
    call_if_typed<__half, __half, __half, float>(ctx, stream);
    call_if_typed<bf16, bf16, bf16, float>(ctx, stream);
    call_if_typed<float, float, float>(ctx, stream);
    call_if_typed<double, double, double>(ctx, stream);
    with_fp8([&](auto first, auto second) {
      using e4m3 = decltype(first);
      using e5m2 = decltype(second);
      call_if_typed<e4m3, e4m3, __half, bf16, float, e4m3, e5m2>(ctx, stream);
      call_if_typed<e4m3, e5m2, __half, bf16, float, e4m3, e5m2>(ctx, stream);
      call_if_typed<e5m2, e4m3, __half, bf16, float, e4m3, e5m2>(ctx, stream);
      call_if_typed<e5m2, e5m2, __half, bf16, float, e4m3, e5m2>(ctx, stream);
    });
    call_if_typed<std::int8_t, std::int8_t, std::int32_t, float>(ctx, stream);
    call_if_typed<cuComplex, cuComplex, cuComplex>(ctx, stream);
    call_if_typed<Number, Number, Number>(ctx, stream);
  }

  void report() const {
    cudaDeviceSynchronize();
    const bool right = status ? is_right(alpha, beta, addend()) : c.device_holds(c.host, 0);
    std::printf("%s | %s | %s | %s%s\n", row.layer, status.message, right ? "right" : "wrong",
                why.reason.c_str(), wrote_spare_rows() ? "; wrote spare rows" : "");
  }
};

std::atomic<long> ready = 0;

void drive() {
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, flag("blocking") ? 0 : cudaStreamNonBlocking);
  ContextOptions options;
  options.mode = flag("off") ? Mode::off : flag("require") ? Mode::require : Mode::prefer;
  if (flag("insist")) options.mode = Mode::insist;
  options.workspace_bytes = flag("workspace");
  if (options.workspace_bytes) cudaMalloc(&options.workspace, options.workspace_bytes);
  Context ctx(stream, driven::tables, driven::kernels(), options);
  if (flag("match")) std::puts(ctx.match().reason.c_str());

  std::list<Case> cases;
  for (const Row& row : driven::tables[0].rows) {
    if (flag("every") && (&row - driven::tables[0].rows.begin()) % flag("every")) continue;
    const std::set own{row.first_tokens, (row.first_tokens + row.last_tokens) / 2, row.last_tokens};
    for (const auto tokens : flag("tokens") ? std::set<std::int64_t>{flag("tokens")} : own) {
      cases.emplace_back(row, tokens);
    }
  }
  cudaDeviceSynchronize();

  if (flag("threads")) {
    // All start together and never wait, so that their calls overlap on the host and the GPU.
    for (++ready; ready < flag("threads");) std::this_thread::yield();
    for (Case& each : cases) each.launch(ctx, stream);
    for (++ready; ready < 2 * flag("threads");) std::this_thread::yield();
  }
  for (Case& each : cases) {
    if (!flag("threads")) each.launch(ctx, stream);
    each.report();
  }
  cudaFree(options.workspace);
}

}  // namespace

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    const char* equals = std::strchr(argv[i], '=');
    flags[std::string(argv[i], std::strcspn(argv[i], "="))] = equals ? std::atol(equals + 1) : 1;
  }
  std::vector<std::thread> others;
  for (long i = 1; i < flag("threads"); ++i) others.emplace_back(drive);
  drive();
  for (std::thread& other : others) other.join();
}
