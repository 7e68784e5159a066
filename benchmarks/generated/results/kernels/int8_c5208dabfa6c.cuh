// Signed bytes and their scales, for W or for x.
template <int rows, int depth, int pitch = 0>
struct Int8 : Bytes<Int8<rows, depth, pitch>, rows, depth, pitch> {
  using Sum = int;
  static constexpr bool integers = true;
  static constexpr float most = 127;

  static __device__ void mma(int (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    int8_mma(c, a, b0, b1);
  }

  // Beside 1.5 * 2^23 a float has no bits for a fraction, so its lowest byte is the nearest
  // integer.
  static __device__ u32 round_pair(float low, float high, float factor) {
    const auto byte = [=](float x) { return __float_as_uint(fmaf(x, factor, 0x1.8p23f)) & 255; };
    return byte(low) | byte(high) << 8;
  }

  // With 128 added, a byte as bits alone is a multiple of the least subnormal. One FMA raises it as
  // far as a finite factor can, and takes the 128 off again.
  template <class To>
  static constexpr float unit = To::is_bf16 ? 64 : 512;

  template <class To>
  static __device__ u32 widen(u32 word, int upper) {
    const u32 bits = pick_bytes(word ^ 0x80808080, upper ? 0x4342 : 0x4140);
    return To::is_bf16 ? fma_pair<To>(bits, two_to<To>(127), two_to<To>(1, true))
                       : fma_pair<To>(bits, two_to<To>(15), two_to<To>(-2, true));
  }
};
