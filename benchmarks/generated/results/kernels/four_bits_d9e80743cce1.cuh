// Weights of 4 bits, in groups that share a scale.

// A pack holds 32 values of k. Pair i of a word is its nibbles i and i + 4, which one mask takes:
//
//   nibble of word t  |  0    1    2    3  |  4    5    6    7
//   has k = 2t +      |  0    8   16   24  |  1    9   17   25
//
// These are just the values of k that an MMA wants from lane t of each four.
//
// A format has a `Decoder` for a group of weights, which gives each as the nearest 16-bit number.
// So every plan multiplies the very weights that a dequantised checkpoint would hold. The group is
// `prepared` first, by the lane that loads it. Its scale may then fill a word, if it has no zero
// point. A format that `has_row_scale` leaves that out of its weights, and it multiplies the sums.
//
// A format may also have a `Quick` decoder, which gives the same numbers in fewer instructions, but
// only for the small scales that checkpoints have. It takes the scales of two rows, in the halves
// of a word, unless they have any `excess`. A pipeline chooses between the two as it goes.

template <class Scale, int group_size, bool zero_points>
struct FourBits {
  using Stored = u8;
  using Groups = ScalesAt<Scale, zero_points>;
  static constexpr bool scaled = false, grouped = true, fills_word = false, has_row_scale = false;
  static constexpr int in_pack = 32, scale_rows = 1, scale_depth = 0;
  static_assert(group_size % in_pack == 0, "a pack has one scale");
  static_assert(sizeof(Scale) <= 2, "a scale and its zero point share a register");

  template <class To>
  static constexpr bool has_quick = false;

  template <class To>
  static __device__ Group prepared(Group loaded) {
    return loaded;
  }

  // In a row of so many values of k, how many groups there are, and how many come before value k.
  static constexpr __device__ int groups_in(int length) {
    return group_size ? length / group_size : 1;
  }
  static constexpr __device__ u32 groups_before(u32 k) { return group_size ? k / group_size : 0; }

  // From one row's scales to the next's.
  static constexpr __device__ int pitch_of(int length) { return groups_in(length); }
};
