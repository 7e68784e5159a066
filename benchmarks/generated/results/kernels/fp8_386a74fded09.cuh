// Numbers in e4m3 and their scales, for W or for x.

template <int rows, int depth, int pitch = 0>
struct Fp8 : Bytes<Fp8<rows, depth, pitch>, rows, depth, pitch> {
  static constexpr float most = 448;

  static __device__ u32 round_pair(float low, float high, float factor) {
    return to_fp8_pair(low * factor, high * factor);
  }

  static __device__ void mma(float (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    fp8_mma(c, a, b0, b1);
  }

  // It needs no FP8 hardware: each number is moved to the
  // foot of the wider exponent, and a product makes up for the bias, subnormals included.
  //
  //   s eeee mmm  ->  s 0000eeee mmm0000  times 2^120 in bf16, where a NaN becomes 480
  //                   s 0eeee mmm0000000  times 2^8 in fp16
  template <class To>
  static __device__ u32 widen(u32 word, int upper) {
#if __CUDA_ARCH__ >= 900
    if constexpr (!To::is_bf16) {
      asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(word) : "h"(u16(word >> 16 * upper)));
      return word;
    }
#endif
    const u32 spread = pick_bytes(word, upper ? 0xb3a2 : 0x9180);
    if constexpr (To::is_bf16) {
      return times_pair<To>(spread << 4 & 0x87f087f0, 0x7b807b80);
    } else {
      const u32 bits = spread << 7 & 0xbf80bf80, nan = (bits + 0x00800080) & 0x40004000;
      return times_pair<To>(bits | nan, 0x5c005c00);
    }
  }
};
