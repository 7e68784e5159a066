// The pipeline's decoder for weights of a byte, whose scales multiply the sums. A line holds a
// block of 128 values of k. Its product starts from zero, and `add` then takes it into the sums in
// fp32. A product of integers is exact, and so is added only once, for all of k.
//
// Against an x in bytes, the weights are multiplied as they are. Against a 16-bit x, each lane
// reads and widens its own:
//
//   16 bytes of row g or g + 8    | 0  1  2  3 | 4  5  6  7 | 8  9 10 11 | 12 13 14 15 |
//   are for lane 4g +               0  0  1  1   2  2  3  3   0  0  1  1    2  2  3  3
template <class P>
struct ScaledOutIn : OutIn<P> {
  using Rows = OutIn<P>;
  using Weights = typename P::Weights;
  using Tokens = typename P::Tokens;

  static constexpr int blocks = P::depth / 128, all_rows = (P::rows + 63) / 64 * 64;
  static constexpr bool by_block = scales_by_block<P>;
  // A thread's two rows are neighbours, unless they are a gate and its up row.
  static constexpr bool rows_alike = !Rows::gated && Weights::scale_rows % 2 == 0;
  static_assert(P::depth % 128 == 0 && (Weights::scale_depth | Tokens::scale_depth) % 128 == 0,
                "a line has one scale");

  struct alignas(8) Scales {
    static constexpr int kept = by_block ? blocks : 1;
    float w[kept][all_rows], x[kept][Tokens::scaled ? P::width : 2];

    __device__ void copy_w(const float* from, int first_output, int outputs, int k, u32 thread) {
      copy<Weights>(
          w, from, k, thread,
          [=](int first) { return first_output + Rows::source_of(first + thread); },
          [=](u32 row) { return row < Rows::lines && Rows::output_of(row) < outputs; });
    }

    // `source` gives the row of x that this thread's token has, among those from a first on.
    template <class Source>
    __device__ void copy_x(const float* from, Source source, int tokens, int k, u32 thread) {
      copy<Tokens>(x, from, k, thread, source, [=](int token) { return token < tokens; });
    }

    // Past the end of k they are zero, as the numbers are.
    template <class Format, int count, class Source, class Wanted>
    static __device__ void copy(float (&to)[kept][count], const float* from, int first_k,
                                u32 thread, Source source, Wanted wanted) {
#pragma unroll
      for (int block = 0; block < kept; ++block) {
        const int k = first_k + 128 * block;
#pragma unroll
        for (int first = 0; first < count; first += copiers) {
          const u32 i = first + thread,
                    index = Format::scale_index(source(first), min(k, P::k - 1), P::k);
          start_copy(to[block] + (i < count ? i : 0), from + index, k < P::k, wanted(i));
        }
      }
    }
  };

  // A slice has 16 values of k. A warp with no rows must take part, so it repeats the first's.
  static __device__ void decode(u32 (&a)[4], const typename Rows::Stage& w, int strip, int block,
                                int slice) {
    const u32 lane = threadIdx.x % 32;
    const u32 line = (16 * strip < Rows::lines ? 16 * strip : 0) + lane / 4;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Pack& pack = w[block].packs[line + i % 2 * 8][slice ^ lane / 4];
      a[i] = Weights::template widen<typename P::In>(pack.pair[i / 2 * 2 + lane % 4 / 2], lane % 2);
    }
  }

  // The sums and the product are those of `width` tokens, from the `first` on.
  template <int width, bool with_scales, class Sum>
  static __device__ void add(float* sums, const Sum* product, const Scales& scales, int strip,
                             int block, int first = 0) {
    const int row = 16 * strip + threadIdx.x % 32 / 4, token = first + threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < width / 2; ++i) {
      float scale = 1;
      if constexpr (with_scales) scale = scales.w[block][row + (rows_alike ? 0 : i / 2 % 2 * 8)];
      if constexpr (with_scales && Tokens::scaled) {
        scale *= scales.x[block][i / 4 * 8 + token + i % 2];
      } else if constexpr (with_scales) {
        scale *= Weights::template unit<typename P::In>;
      }
      sums[i] += product[i] * scale;
    }
  }
};
