// The instructions for FP8.

// Each nibble of the selector picks a byte of the word, or with 8 added, that byte's sign.
__device__ inline u32 pick_bytes(u32 word, u32 selector) {
  asm("prmt.b32 %0, %0, 0, %1;" : "+r"(word) : "r"(selector));
  return word;
}

// To nearest, and at most 448. It needs sm_89.
__device__ inline u32 to_fp8_pair(float low, float high) {
  u16 bits;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(high), "f"(low));
  return bits;
}
// The end of the instructions for FP8.

// e4m3, with a scale for so many rows and values of k. Scales lie row by row, or with a `pitch`
// block by block, that far apart.
template <int rows, int depth, int pitch = 0>
struct Fp8 {
  using Stored = u8;
  using Groups = ScalesAt<float>;
  static constexpr bool scaled = true, grouped = false, gathered = false;
  static constexpr int in_pack = 16, scale_rows = rows, scale_depth = depth;

  // The lower or the upper two numbers of a word. It needs no FP8 hardware: each is moved to the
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

  template <class To>
  static __device__ u32 pair(const Pack* packs, int i) {
    return widen<To>(packs[i / 8].pair[i / 2 % 4], i % 2);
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
