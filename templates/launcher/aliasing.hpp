// Whether what a call writes shares bytes with what it reads. It is exact, since views that
// interleave, as two halves of each row do, are in common use.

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
  Region(const void* data, Type type, const Matrix& x)
      : start_(reinterpret_cast<std::intptr_t>(data)), type_(type), x_(x) {
    if (!data || x.rows == 0 || x.cols == 0) return;
    const std::int64_t last = start_ + bytes_of(type, (x.batch - 1) * x.stride);
    low_ = std::min(start_, last);
    high_ = std::max(start_, last) + bytes_of(type, (x.cols - 1) * x.ld + x.rows);
  }

  bool meets(const Region& other) const {
    return low_ < other.high_ && other.low_ < high_ && shares_bytes_with(other);
  }

 private:
  bool shares_bytes_with(const Region& other) const {
    for (std::int64_t i = 0; i < x_.batch; ++i) {
      for (std::int64_t j = 0; j < other.x_.batch; ++j) {
        if (item(i).meets(other.item(j))) return true;
      }
    }
    return false;
  }

  Runs item(std::int64_t i) const {
    const std::int64_t pitch = bytes_of(type_, std::max(x_.ld, x_.rows));
    return {start_ + bytes_of(type_, i * x_.stride), bytes_of(type_, x_.rows), pitch, x_.cols};
  }

  std::int64_t start_, low_ = 0, high_ = 0;
  Type type_;
  Matrix x_;
};

template <std::size_t index>
Region region_of(const Call& call) {
  constexpr Operand x = operands[index];
  const Problem& p = call.problem;
  Matrix extent = x.by == By::expert_down ? x.extent(down_of(p)) : x.extent(p);
  if (x.role == Role::output) extent.cols += call.spare_rows;
  if (p.experts && x.by >= By::expert) extent = {p.experts * extent.rows * extent.cols};
  return {call.*x.address, x.type(p), extent};
}

constexpr const char* overlap_with(Role role) {
  switch (role) {  // with no default, so that the compiler names a new one
    case Role::bias: return "the output overlaps the bias";
    case Role::residual: return "the output overlaps the residual, without being it";
    case Role::scale: return "the output overlaps a scale";
    case Role::zero_points: return "the output overlaps the zero points";
    case Role::routing: return "the output overlaps the routing";
    case Role::input:
    case Role::output: break;
  }
  return "the output is also an input, or overlaps one";
}

// Why the call must be refused, or null. A residual may be the output itself.
inline const char* aliasing(const Call& call, Workspace workspace) {
  const Region output = region_of<std::size_t(Source::c)>(call);
  const Region scratch(workspace.data, Type::int8, {static_cast<std::int64_t>(workspace.bytes)});
  const char* reason = output.meets(scratch) ? "the output overlaps the workspace" : nullptr;
  for_each_given(call, [&](auto index) {
    constexpr Role role = operands[decltype(index)::value].role;
    if (role == Role::output || (role == Role::residual && call.residual == call.c)) return;
    const Region input = region_of<decltype(index)::value>(call);
    if (input.meets(output)) reason = overlap_with(role);
    if (input.meets(scratch)) reason = "an input overlaps the workspace";
  });
  return reason;
}

}  // namespace detail
