// For tests/runtime/test_safety.py, on its config. Ends by printing a digit for each call that the
// file lists: 1 if it is refused for an overlap.
#include <cassert>
#include <fstream>
#include <iostream>

#include "gemm_tuned.hpp"
#include "model.hpp"

using namespace gemm_tuned;

template <class Answer>
static bool says(const Answer& answer, const char* words) {
  return answer.reason.find(words) != std::string::npos;
}

alignas(256) static float memory[4096];

static void overlaps(Context& ctx) {
  float *y = memory + 512, *x = memory, *w = memory + 256;
  const auto refused = [](Status status) { return status.code == Code::bad_argument; };
  LinearOptions options;
  options.bias = memory + 1024, options.residual = y;
  assert(ctx.linear(model::fused, 6, x, w, y, options));
  assert(refused(ctx.linear(model::fused, 6, y + 8, w, y, options)));
  assert(refused(ctx.linear(model::fused, 6, x, y - 63, y, options)));
  assert(ctx.linear(model::fused, 6, y + 48, w, y, options));
  options.spare_rows = 1;
  assert(refused(ctx.linear(model::fused, 6, y + 48, w, y, options)));
  options.spare_rows = 0, options.residual = y + 8;
  assert(refused(ctx.linear(model::fused, 6, x, w, y, options)));
  options.residual = y, options.bias = y + 47;
  assert(refused(ctx.linear(model::fused, 6, x, w, y, options)));

  ContextOptions lent;
  lent.workspace = y, lent.workspace_bytes = 4;
  assert(says(Context(nullptr, model::tables, lent).explain(model::up, 6, x, w, y), "workspace"));
}

static void suspects() {
  ContextOptions off;
  off.mode = Mode::off;
  const Context ctx(nullptr, model::tables, off);
  assert(ctx.match() && !ctx.match().complete);
  for (const int tokens : {19, 20, 30, 41}) {
    Problem p = find(model::tables[0], model::learns, 40, Pass::backward_weights)->problem;
    p.k = tokens;
    assert(says(ctx.explain(p, 1, memory, memory + 1024, 0, memory + 2048), "K is not split"));
  }
}

static void completeness(Context& without) {
  const Kernel built[] = {{find(model::tables[0], model::kernel)->steps[0].launch.name, memory}};
  const auto call = [](Context& ctx) {
    __half* halves = reinterpret_cast<__half*>(memory);
    return ctx.linear(model::kernel, 2, halves, halves + 512, halves + 1024);
  };
  assert(without.match() && !without.match().complete);
  assert(says(without.match(), "1 of 5 rows cannot run their winner: the context was not given"));
  without.set_mode(Mode::require);
  assert(call(without));
  without.set_mode(Mode::insist);
  assert(call(without).code == Code::not_tuned);

  Context with(nullptr, model::tables, built);
  assert(with.match().complete && !says(with.match(), "but"));
  assert(with.add(Tables{}) && with.match() && !with.match().complete);
  assert(with.match(model::tables).complete);
  setenv("STANDIN_LAUNCH_FAILS", "1", 1);
  assert(call(with) && says(with.match(), "a launch has failed"));
  setenv("STANDIN_THREADS", "1", 1);  // as an empty stand-in for the kernel has
  assert(says(Context(nullptr, model::tables, built).match(), "not compiled for this GPU"));
  setenv("STANDIN_LOAD_ERROR", std::to_string(cudaErrorNoKernelImageForDevice).c_str(), 1);
  assert(says(Context(nullptr, model::tables, built).match(), "not compiled for this GPU"));
  setenv("STANDIN_LOAD_ERROR", std::to_string(cudaErrorMemoryAllocation).c_str(), 1);
  assert(says(Context(nullptr, model::tables, built).match(), "no memory free"));
}

int main(int, char** argv) {
  Context ctx(nullptr, model::tables);
  overlaps(ctx), suspects(), completeness(ctx);

  std::ifstream calls(argv[1]);
  Problem p = model::up.problem(1);
  for (int b, c; calls >> p.m >> p.n >> p.k >> p.ldb >> p.ldc >> p.batch >> p.stride_b >>
                 p.stride_c >> b >> c;) {
    std::cout << says(ctx.explain(p, 1, memory + 2000, memory + b, 0, memory + c), "overlaps");
  }
}
