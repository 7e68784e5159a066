// How weights get from memory to a pipeline's multiplier. Each way is a decoder, with:
//   Stage      its part of a stage in shared memory
//   Scales     those that come through the ring, with `scales_each_stage` or only with the first
//   output_of  the output, within a block's, that a row of the products adds up. With a gate, row
//              r + 8 of each 16 is the up row of gate row r.
//   copy       starts a thread's share of a stage's copies
//   locate     for weights that are multiplied as they are, where in a stage the 64 rows of a group
//              have a slice of 32 bytes of k. If they are `transposed`, a line holds one k.
//   load       for the same, gives a lane its part of a slice of 16 rows, laid out as for mma.sync
//   decode     for any others, gives a lane its numbers in 16 bits, laid out likewise
//   start      for grouped weights, has a multiplying lane fetch its first scales
//   prefetch   for grouped weights, has a copier send a job's scales on their way to L2

[[maybe_unused]] constexpr int copiers = 64;  // threads for the weights, and as many for x

// Whether every line of every block has a row of W.
template <class P>
constexpr bool rows_are_whole = P::m % P::rows == 0 && P::rows % 16 == 0;

template <int count>
struct alignas(1024) Lines {
  Pack packs[count][8];

  // Line `first + line`. The swizzle repeats every 8, which lets a constant `first` cost nothing.
  __device__ Pack* at(int first, u32 line, u32 pack) {
    line += first % 8;
    return &packs[line][(pack ^ line) % 8] + first / 8 * 64;
  }
};

// Copies rows that run along k, of which `ks` are left. Each 128 bytes of a row have lines of their
// own. A thread's first row starts at its line's `offset`, and a row so many lines on lies
// `further`. It exists if its `index` is below `rows`. That must add up over the bits of a line's
// number, so that a copy costs a thread only an addition and a comparison.
template <bool once, int count, int chunks, class T, class Offset, class Further, class Index>
__device__ inline void copy_along_k(Lines<count> (&to)[chunks], const T* from, int rows, int ks,
                                    u32 thread, Offset offset, Further further, Index index) {
  // Weights are read in the longest runs. A thread takes fewer rows of x, whose starts it may hold.
  constexpr int across = once ? 8 * chunks : 8, each = copiers / across;
  constexpr int in_pack = sizeof(Pack) / sizeof(T);
  const int pack = thread % across, line = thread / across;
  from += offset(line) + in_pack * pack, rows -= index(line), ks -= in_pack * pack;
#pragma unroll
  for (int first = 0; first < count; first += each) {
#pragma unroll
    for (int chunk = 0; chunk < 8 * chunks / across; ++chunk) {
      start_copy<once>(to[pack / 8 + chunk].at(first, line, pack),
                       reinterpret_cast<const u16*>(from + further(first) + 8 * in_pack * chunk),
                       8 * in_pack * chunk < ks, index(first) < rows);
    }
  }
}

// W is [out, in]. Its rows are dealt so that a thread's two sums for a token are neighbours in y.
template <class P>
struct DealtRows {
  static constexpr bool gated = P::Activation::gated, neighbours = !gated;
  static constexpr bool scales_each_stage = scales_by_block<P>;
  static constexpr int lines = (P::rows + 15) / 16 * 16;

  static __device__ int output_of(u32 row) {
    return gated ? row / 16 * 8 + row % 8 : row / 16 * 16 + row % 8 * 2 + row / 8 % 2;
  }

  static __device__ u32 source_of(u32 row) {
    return output_of(row) + gated * (row / 8 % 2) * (P::m / 2);
  }
};

template <class P, class Rows>
struct RowsInLines : Rows {
  using Rows::lines, Rows::output_of, Rows::source_of;
  using Stage = Lines<lines>[P::depth / (8 * P::Weights::in_pack)];
  struct Scales {};
  static constexpr bool transposed = false;
  // A product reads 64 lines, whatever lies there.
  static constexpr int overrun = (64 - lines % 64) % 64 * 128;

  static __device__ void copy(Stage& to, const typename P::Weights::Stored* w, int first_output,
                              int outputs, int k, int ks, u32 thread) {
    const auto offset = [](u32 row) { return source_of(row) * P::lda; };
    copy_along_k<true>(to, w + first_output * P::lda + k, outputs, ks, thread, offset, offset,
                       [](u32 row) { return rows_are_whole<P> ? 0 : output_of(row); });
  }

  static __device__ int locate(int group, int slice) {
    return (slice / 4 * lines + group * 64) * 128 + slice % 4 * 32;
  }

  static __device__ void load(u32 (&a)[4], Stage& w, int strip, int slice) {
    const u32 lane = threadIdx.x % 32;
    load_words(a, w[slice / 4].at(0, 16 * strip + lane % 16, slice % 4 * 2 + lane / 16));
  }
};

template <class P>
struct OutIn : RowsInLines<P, DealtRows<P>> {};

// W is [in, out], so a line holds one k for a warpgroup's 64 rows.
template <class P>
struct InOut {
  static constexpr bool gated = P::Activation::gated, neighbours = false, transposed = true;
  static constexpr bool scales_each_stage = false;
  static constexpr int groups = (P::rows + 63) / 64, overrun = 0;
  using Stage = Lines<P::depth>[groups];
  struct Scales {};
  static_assert(P::m % 8 == 0, "a copy is all inside a row or all outside");
  static_assert(!gated || (P::rows % 16 == 0 && P::m % 16 == 0), "a pack is all gate or all up");

  static __device__ int output_of(u32 row) { return gated ? row / 16 * 8 + row % 8 : row; }

  static __device__ void copy(Stage& to, const u16* w, int first_output, int outputs, int k, int ks,
                              u32 thread) {
    const int pack = thread % 8, line = thread / 8;
    w += (k + line) * P::lda + first_output + gated * (pack % 2) * (P::m / 2);
#pragma unroll
    for (int group = 0; group < groups; ++group) {
      const int output = output_of(group * 64 + pack * 8);
#pragma unroll
      for (int first = 0; first < P::depth; first += copiers / 8) {
        start_copy<true>(to[group].at(first, line, pack), w + first * P::lda + output,
                         first + line < ks, output < outputs);
      }
    }
  }

  static __device__ int locate(int group, int slice) {
    return (group * P::depth + slice * 16) * 128;
  }

  static __device__ void load(u32 (&a)[4], Stage& w, int strip, int slice) {
    const u32 lane = threadIdx.x % 32, line = lane / 16 * 8 + lane % 8;
    load_transposed(a, w[strip / 4].at(16 * slice, line, strip % 4 * 2 + lane / 8 % 2));
  }
};
