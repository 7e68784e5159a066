// Whether what a call writes shares bytes with what it reads. It is exact, since views that
// interleave, as two halves of each row do, are in common use.

#include <algorithm>

namespace gemm_tuned {
inline namespace GEMM_TUNED_LAUNCHER {
namespace detail {

// Evenly spaced runs of bytes.
struct Runs {
  std::int64_t start, length, pitch, number;

  bool touches(std::int64_t from, std::int64_t bytes) const {
    const std::int64_t first = from < start + length ? 0 : (from - start - length) / pitch + 1;
    return first < number && start + first * pitch < from + bytes;
  }

  bool meets(const Runs& other) const {
    if (pitch == other.pitch) {  // only the distance between two runs' indices matters
      const std::int64_t back = other.number - 1;
      return Runs{start - back * pitch, length, pitch, number + back}.touches(other.start,
                                                                              other.length);
    }
    for (std::int64_t i = 0; i < other.number; ++i) {
      if (touches(other.start + i * other.pitch, other.length)) return true;
    }
    return false;
  }
};

class Region {
 public:
  // `op` of a matrix has these rows and columns.
  Region(const void* data, Type type, char op, std::int64_t rows, std::int64_t cols,
         std::int64_t ld, std::int64_t stride, std::int64_t batch) {
    if (op != 'N') std::swap(rows, cols);
    if (!data || rows == 0 || cols == 0) return;
    const std::int64_t size = bytes_of(type), start = reinterpret_cast<std::intptr_t>(data);
    first_ = {start, rows * size, ld * size, cols}, stride_ = stride * size, batch_ = batch;
    const std::int64_t last = start + (batch - 1) * stride_;
    low_ = std::min(start, last);
    high_ = std::max(start, last) + (cols - 1) * first_.pitch + first_.length;
  }

  Region(const void* data, Type type, std::int64_t count)
      : Region(data, type, 'N', count, 1, count, 0, 1) {}

  bool meets(const Region& other) const {
    if (high_ <= other.low_ || other.high_ <= low_) return false;
    for (std::int64_t i = 0; i < batch_; ++i) {
      for (std::int64_t j = 0; j < other.batch_; ++j) {
        if (item(i).meets(other.item(j))) return true;
      }
    }
    return false;
  }

 private:
  Runs item(std::int64_t i) const {
    return {first_.start + i * stride_, first_.length, first_.pitch, first_.number};
  }

  Runs first_{};
  std::int64_t stride_ = 0, batch_ = 0, low_ = 0, high_ = 0;
};

// Why the call must be refused, or null. A residual may be the output itself.
inline const char* aliasing(const Call& call, Workspace workspace) {
  const Problem& p = call.problem;
  const auto like_c = [&p](const void* data, std::int64_t spare = 0) {
    return Region(data, p.out_dtype, 'N', outputs(p), p.n + spare, p.ldc, p.stride_c, p.batch);
  };
  const Region output = like_c(call.c, call.spare_rows);
  const Region scratch(workspace.data, Type::int8, static_cast<std::int64_t>(workspace.bytes));
  const char* reason = output.meets(scratch) ? "the output overlaps the workspace" : nullptr;
  const auto check = [&](const Region& input, const char* words) {
    if (input.meets(output)) reason = words;
    if (input.meets(scratch)) reason = "an input overlaps the workspace";
  };
  const char *also_an_input = "the output is also an input, or overlaps one",
             *a_scale = "the output overlaps a scale";
  const auto check_weights = [&](const Problem& of, const void* weights, const void* bias,
                                 const void* scales, const void* zero_points) {
    const std::int64_t stack = std::max<std::int64_t>(p.experts, 1),
                       groups = stack * weight_scales(of);
    const Type type = of.a_dtype();
    check(is_beyond_library(of)
              ? Region(weights, Type::uint8, bytes_of(type, stack * of.m * of.k))
              : Region(weights, type, p.transa, p.m, p.k, p.lda, p.stride_a, p.batch),
          also_an_input);
    if (bias) check({bias, bias_type(p), stack * of.m}, "the output overlaps the bias");
    if (scales) check({scales, weight_scale_type(p), p.is_quantised() ? groups : 1}, a_scale);
    if (zero_points)
      check({zero_points, Type::uint8, groups}, "the output overlaps the zero points");
  };
  check_weights(p, call.a, call.bias, call.scale_a, call.zero_points);
  check({call.b, p.dtype, p.transb, p.k, p.n, p.ldb, p.stride_b, p.batch}, also_an_input);
  if (call.residual && call.residual != call.c) {
    check(like_c(call.residual), "the output overlaps the residual, without being it");
  }
  if (call.scale_b)
    check({call.scale_b, Type::fp32, p.is_quantised() ? p.n * row_scales(p) : 1}, a_scale);
  if (call.scale_c) check({call.scale_c, Type::fp32, 1}, a_scale);
  if (const Routed& routed = call.routed; p.experts) {
    check_weights(down_of(p), routed.down, routed.down_bias, routed.down_scales,
                  routed.down_zero_points);
    for (const void* routing : {routed.expert_ids, routed.expert_weights}) {
      check({routing, Type::fp32, p.n * p.top_k}, "the output overlaps the routing");
    }
  }
  return reason;
}

}  // namespace detail
}  // namespace GEMM_TUNED_LAUNCHER
}  // namespace gemm_tuned
