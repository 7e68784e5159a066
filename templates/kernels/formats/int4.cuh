#pragma once

#include "four_bits.cuh"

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

  template <class To>
  static constexpr bool has_quick = To::is_bf16 && !zero_points;

  // One FMA gives nibble * scale - 8 * scale, and rounds once. It takes the nibbles as bits alone,
  // so 2^133 times the scale must be finite.
  struct Quick {
    u32 offsets, factors[2];

    static __device__ u32 excess(u32 scales) {
      return ((scales & twice(0x7fff)) + twice(0x8000) - two_to<Bf16>(-5)) & twice(0x8000);
    }

    __device__ explicit Quick(u32 scales) {
      offsets = times_pair<Bf16>(scales, two_to<Bf16>(3, true));
      factors[1] = times_pair<Bf16>(offsets, two_to<Bf16>(126, true));
      factors[0] = times_pair<Bf16>(factors[1], two_to<Bf16>(4));
    }

    __device__ u32 pair(u32 word, int i, int row) const {
      const u32 bits = word >> i / 2 * 8 & twice(i % 2 ? 0xf0 : 0x0f);
      return fma_pair<Bf16>(bits, twice_half(factors[i % 2], row), twice_half(offsets, row));
    }
  };
};
