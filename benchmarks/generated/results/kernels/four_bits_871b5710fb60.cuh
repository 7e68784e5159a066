// The instructions for 4-bit weights.

template <class T>
__device__ inline u32 fma_pair(u32 pair, u32 factors, u32 addends) {
  if constexpr (T::is_bf16) {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(factors), "r"(addends));
  } else {
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(factors), "r"(addends));
  }
  return pair;
}

// word & mask | bits. Given two constants, the compiler would spend two instructions.
__device__ inline u32 masked_onto(u32 word, u32 mask, u32 bits) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(word) : "r"(mask), "r"(bits));
  return word;
}
// The end of the instructions for 4-bit weights.

// A pack holds 32 values of k. Pair i of a word is its nibbles i and i + 4, which one mask takes:
//
//   nibble of word t  |  0    1    2    3  |  4    5    6    7
//   has k = 2t +      |  0    8   16   24  |  1    9   17   25
//
// These are just the values of k that an MMA wants from lane t of each four.
//
// A format has a `Decoder` for a group of weights, which gives each as the nearest 16-bit number.
// So every plan multiplies the very weights that a dequantised checkpoint would hold.

constexpr __device__ u32 twice(u32 bits) { return bits * 0x10001; }

// Two of 2^exponent, or of its negative.
template <class T>
constexpr __device__ u32 two_to(int exponent, bool negative = false) {
  return twice(negative << 15 | (T::is_bf16 ? (127 + exponent) << 7 : (15 + exponent) << 10));
}

template <class Scale, int group_size, bool zero_points>
struct FourBits {
  using Stored = u8;
  using Groups = ScalesAt<Scale, zero_points>;
  static constexpr bool scaled = false, grouped = true;
  static constexpr int in_pack = 32, scale_rows = 1, scale_depth = 0;

  // In a row of so many values of k, how many groups there are, and how many come before value k.
  static constexpr __device__ int groups_in(int length) {
    return group_size ? length / group_size : 1;
  }
  static constexpr __device__ u32 groups_before(u32 k) { return group_size ? k / group_size : 0; }
};

// (nibble - zero point) * scale. The zero point comes off first, and exactly: taken off the sums,
// it would cancel their leading bits wherever x is large.
template <int group_size, bool zero_points>
struct Int4 : FourBits<u16, group_size, zero_points> {
  template <class To>
  struct Decoder {
    u32 factors, offsets[2];

    // A byte's two nibbles are used where they lie, so the upper counts 16 times as much.
    //   fp16  Set into the mantissa of 1024, they give 1024 + q and 16 * (64 + q).
    //   bf16  Its mantissa is too short for that. As bits alone they are multiples of 2^-133, since
    //         subnormals count on into the first exponent. Times 2^127, they are 64 times too
    //         small.
    __device__ explicit Decoder(Group group) {
      const u32 zero = twice(zero_points ? group.zero_point : 8);
      if constexpr (To::is_bf16) {
        factors = times_pair<To>(twice(group.scale), two_to<To>(6));
        offsets[0] = offsets[1] =
            zero_points ? times_pair<To>(zero, two_to<To>(127, true)) : two_to<To>(-3, true);
      } else {
        factors = twice(group.scale);
        offsets[0] = two_to<To>(10, true) + zero, offsets[1] = two_to<To>(6, true) + 16 * zero;
      }
    }

    __device__ u32 pair(u32 word, int i) const {
      const u32 bytes = word >> i / 2 * 8, mask = twice(i % 2 ? 0xf0 : 0x0f);
      const u32 bits = To::is_bf16 ? bytes & mask : masked_onto(bytes, mask, two_to<To>(10));
      const u32 unit = two_to<To>(127 * To::is_bf16 - i % 2 * 4);
      return times_pair<To>(fma_pair<To>(bits, unit, offsets[i % 2]), factors);
    }
  };
};

// e2m1 times 2^(scale - 127). Each number is moved to the foot of the wider exponent, and a product
// makes up for the bias, subnormals included.
//
//   s ee m  ->  s 000000ee m000000  times 2^126 in bf16
//               s 000ee m000000000  times 2^14 in fp16
struct Mxfp4 : FourBits<u8, 32, false> {
  template <class To>
  struct Decoder {
    u32 factors;

    __device__ explicit Decoder(Group group) {
      const u32 as_bf16 = max(group.scale << 7, 0x40u);  // 2^-127 is subnormal
      factors = twice(To::is_bf16 ? as_bf16 : To::narrow(Bf16::widen(as_bf16)));
    }

    __device__ u32 pair(u32 word, int i) const {
      const int foot = To::is_bf16 ? 6 : 9, up = foot - 4 * i;
      const u32 sign = word << (12 - 4 * i) & twice(0x8000);
      const u32 bits = masked_onto(up < 0 ? word >> -up : word << up, twice(7 << foot), sign);
      return times_pair<To>(times_pair<To>(bits, two_to<To>(To::is_bf16 ? 126 : 14)), factors);
    }
  };
};
