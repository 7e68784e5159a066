// e2m1 times an e4m3 scale for each 16, times the row's own in fp32. The first two have six bits
// between them, so a 16-bit weight holds their product exactly. The third multiplies the sums.
//
// A group here is a pack, with its two scales. The row's follows its last group.
struct Nvfp4 : FourBits<u16, 32, false> {
  static constexpr bool fills_word = true, has_row_scale = true;

  static constexpr __device__ int pitch_of(int length) { return groups_in(length) + 2; }

  // Weights come out 128 times too small, since a larger factor for 448 would not be finite.
  static __device__ float row_scale(Groups row, int length) {
    const u16* bits = row.scales + groups_in(length);
    return 128 * __uint_as_float(bits[0] | u32(bits[1]) << 16);
  }

  // Each scale, which has no sign, becomes the factor for its moved numbers.
  template <class To>
  static __device__ Group prepared(Group loaded) {
    const u32 moved = pick_bytes(loaded.scale, 0x4140) << (To::is_bf16 ? 4 : 7);
    const u32 raised = times_pair<To>(moved, two_to<To>(To::is_bf16 ? 127 : 15));
    return {To::is_bf16 ? times_pair<To>(raised, two_to<To>(112)) : raised};
  }

  template <class To>
  struct Decoder {
    u32 factors;

    __device__ explicit Decoder(Group group) : factors(group.scale) {}

    __device__ u32 pair(u32 word, int i) const {
      return times_pair<To>(moved_e2m1<To>(word, i), twice_half(factors, i / 2));
    }
  };
};
