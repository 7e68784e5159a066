// How the numbers of W or of x are stored. A format has:
//   Stored       the type of a number's bits, or of two numbers'
//   in_pack      how many numbers a pack holds
//   pair<To>     numbers 2i and 2i + 1 of some packs, in a 16-bit type, unscaled and exact
//   unit<To>     what a 1 among those stands for
//   scaled       whether fp32 scales multiply the sums. Each is then for `scale_rows` rows and for
//                `scale_depth` values of k, or with 0 for all of them.
//   scale_index  of a number's scale, in a matrix whose rows have `length` numbers
//   grouped      whether scales multiply the weights themselves; see four_bits.cuh
//   gathered     for x, whether a list says which of its rows each token is
//   Sum          for x, the type of the tensor cores' sums. `integers` are exact over all of k.

constexpr __device__ u32 twice(u32 bits) { return bits * 0x10001; }

// Two of 2^exponent, or of its negative.
template <class T>
constexpr __device__ u32 two_to(int exponent, bool negative = false) {
  return twice(negative << 15 | (T::is_bf16 ? (127 + exponent) << 7 : (15 + exponent) << 10));
}

// A scale's bits and a zero point, as loaded. They are decoded once the weights have come too.
struct Group {
  u32 scale, zero_point;
};

// Where a format's scales lie, and any zero points.
template <class Bits, bool has_zero_points = false>
struct ScalesAt {
  using Scale = Bits;
  static constexpr bool zero_points_exist = has_zero_points;
  const Scale* scales;
  const u8* zero_points;

  __device__ ScalesAt operator+(i64 count) const {
    return {scales + count, has_zero_points ? zero_points + count : nullptr};
  }
  __device__ Group load() const { return {*scales, has_zero_points ? *zero_points : 0u}; }
};

struct Dense {
  using Stored = u16;
  using Groups = ScalesAt<float>;
  using Sum = float;
  static constexpr bool scaled = false, grouped = false, gathered = false, integers = false;
  static constexpr bool has_row_scale = false;
  static constexpr int in_pack = 8, scale_rows = 1, scale_depth = 0;

  template <class To>
  static __device__ u32 pair(const Pack* packs, int i) {
    return packs[i / 4].pair[i % 4];
  }
  static __device__ u32 scale_index(u32, u32, u32) { return 0; }
};

template <class Format>
struct Gathered : Format {
  static constexpr bool gathered = true;
};

// Whether a product's scales change along k.
template <class P>
constexpr bool scales_by_block = P::Weights::scale_depth > 0 || P::Tokens::scale_depth > 0;

// Numbers of a byte, with a scale for so many rows and values of k. Scales lie row by row, or with
// a `pitch` block by block, that far apart. The Format has `widen<To>(word, upper)`, which gives
// the lower or the upper two numbers of a word. As x's, it has `mma` too, which takes 32 values of
// k, and `round_pair`, which gives the bytes for two products with a factor, of at `most` that
// size.
template <class Format, int rows, int depth, int pitch = 0>
struct Bytes {
  using Stored = u8;
  using Groups = ScalesAt<float>;
  using Sum = float;
  static constexpr bool scaled = true, grouped = false, gathered = false, integers = false;
  static constexpr bool has_row_scale = false;
  static constexpr int in_pack = 16, scale_rows = rows, scale_depth = depth;

  template <class To>
  static constexpr float unit = 1;

  template <class To>
  static __device__ u32 pair(const Pack* packs, int i) {
    return Format::template widen<To>(packs[i / 8].pair[i / 2 % 4], i % 2);
  }

  static __device__ u32 scale_index(u32 row, u32 k, u32 length) {
    if constexpr (depth == 0) {
      return row / rows;
    } else {
      return pitch ? k / depth * pitch + row / rows
                   : row / rows * ((length + depth - 1) / depth) + k / depth;
    }
  }
};
