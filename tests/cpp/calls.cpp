// The parts of the launcher's interface that drive.cpp does not reach. Runs on the stand-in.
#include "gemm_tuned.hpp"
#include "model.hpp"
#include "other.hpp"

#include <cassert>
#include <cmath>

using namespace gemm_tuned;

static bool says(const Explanation& why, const char* words) {
  return why.reason.find(words) != std::string::npos;
}

int main() {
  Context made(nullptr, model::tables, {});
  Context ctx = std::move(made);
  assert(ctx.status() && ctx.match().table == &model::tables[0]);

  // Row-major and batched, with the second operand shared.
  alignas(256) float a[12] = {1, 2, 3, 4, 5, 6, 1, 1, 1, 0, 0, 0}, b[3] = {1, 10, 100}, c[4] = {};
  GemmOptions options;
  options.row_major = true, options.batch = 2, options.stride_b = 0;
  assert(ctx.gemm('n', 'c', 2, 1, 3, 1, a, 3, b, 3, 0, c, 1, options));
  assert(c[0] == 321 && c[1] == 654 && c[2] == 111 && c[3] == 0);

  // A second config.
  alignas(256) float x[8] = {1, 2}, w[6] = {1, 0, 0, 1, 1, 1}, y[3] = {};
  assert(says(ctx.explain(other::small, 1, x, w, y), "no row has this problem"));
  assert(ctx.add(other::tables) && ctx.explain(other::small, 1, x, w, y));
  assert(ctx.linear(other::small, 1, x, w, y) && y[2] == 3);
  assert(ctx.gemm(other::small.problem(1), 2, w, x, 0, y) && y[2] == 6);
  LinearOptions wide;
  wide.ldx = 8;
  assert(says(ctx.explain(other::small, 1, x, w, y, wide), "other types, transposes, strides"));

  ctx.set_mode(Mode::require);
  assert(ctx.linear(other::small, 1, x, w, y, wide).code == Code::not_tuned && y[2] == 6);
  assert(ctx.linear(other::small, 0, x, w, y));
  assert(ctx.linear(other::small, 1, static_cast<const void*>(x), w, y) && y[2] == 3);

  const auto refused = [](Status status) { return status.code == Code::bad_argument; };
  assert(refused(ctx.linear(model::plain, 1, x, w, y)));
  assert(refused(ctx.linear(other::small, -1, x, w, y)));
  assert(refused(ctx.linear(other::small, 1LL << 32, x, w, y)));
  assert(refused(ctx.linear(other::small, 1, x, w, static_cast<float*>(nullptr))));
  assert(refused(ctx.gemm('X', 'N', 1, 1, 1, 1, a, 1, b, 1, 0, c, 1)));
  assert(refused(ctx.gemm('N', 'N', 2, 1, 1, 1, a, 1, b, 1, 0, c, 2)));

  assert(refused(ctx.linear(other::small, 1, x, w, x)));
  assert(refused(ctx.linear(other::small, 1, reinterpret_cast<const int*>(x), w, y)));
  Problem batched = other::small.problem(1);
  batched.batch = 2;
  assert(refused(ctx.gemm(batched, 1, w, x, 0, y)));

  // Where rows overlap the narrowest runs, and `find` agrees. Here they are 1..4, 5..8,
  // 7, 6..9, 10..12.
  alignas(256) float many[24] = {}, out[36] = {};
  LinearOptions fused;
  assert(refused(ctx.linear(other::fused, 1, many, w, out, fused)));
  fused.bias = b;
  assert(refused(ctx.linear(other::fused, 1, many, w, out, fused)));
  fused.residual = out;
  assert(refused(ctx.linear(other::small, 1, x, w, y, fused)));
  const int lasts[] = {4, 4, 4, 4, 8, 8, 7, 8, 9, 12, 12, 12};
  for (int tokens = 1; tokens <= 12; ++tokens) {
    const Row* row = ctx.explain(other::fused, tokens, many, w, out, fused).row;
    assert(row->last_tokens == lasts[tokens - 1] &&
           row == find(other::tables[0], other::fused, tokens));
  }
  assert(ctx.linear(other::fused, 13, many, w, out, fused).code == Code::not_tuned);
  fused.scale_x = a;
  assert(refused(ctx.linear(other::fused, 1, many, w, out, fused)));
  fused.scale_x = nullptr, fused.bias = reinterpret_cast<const __half*>(b);
  assert(refused(ctx.linear(other::fused, 1, many, w, out, fused)));
  assert(refused(ctx.gemm('N', 'N', 1, 1, 1, Scalar(1, 1), a, 1, b, 1, 0, c, 1)));

  const Scalar minus_zero(-0.0, -0.0);
  const auto call = detail::request(other::small.problem(1), 1, w, x, minus_zero, y, {}).call;
  assert(!std::signbit(call.beta.real) && !std::signbit(call.beta.imag));

  Problem amd = other::small.problem(1);
  amd.dtype = Type::fp8_e4m3_fnuz;
  assert(says(ctx.explain(amd, 1, w, x, 0, y), "AMD's") && refused(ctx.gemm(amd, 1, w, x, 0, y)));

  ContextOptions borrowed;
  borrowed.workspace_bytes = 4;
  assert(refused(Context(nullptr, model::tables, borrowed).status()));
  borrowed.workspace = a + 1, borrowed.workspace_bytes = 4;
  Context broken(nullptr, model::tables, borrowed);
  assert(refused(broken.status()) && refused(broken.linear(other::small, 1, x, w, y)));
}
