#pragma once

#include "four_bits.cuh"

// e2m1 times 2^(scale - 127). Each number is moved to the foot of the wider exponent, and a product
// makes up for the bias, subnormals included.
//
//   s ee m  ->  s 000000ee m000000  times 2^126 in bf16
//               s 000ee m000000000  times 2^14 in fp16
struct Mxfp4 : FourBits<u8, 32, false> {
  template <class To>
  static __device__ u32 moved(u32 word, int i) {
    if constexpr (To::is_bf16) {
      // A byte's two numbers move together, and the lower one then has a nibble further to go:
      //   S EEM s eem  ->  S...s..EEM.eem..
      const u32 both =
          chosen_bits(twice(0x01dc), i < 2 ? word << 2 : word >> 6, i < 2 ? word << 8 : word);
      return (i % 2 ? both : both << 4) & twice(0x81c0);
    } else {
      const u32 sign = word << (12 - 4 * i) & twice(0x8000);
      return masked_onto(i < 3 ? word << (9 - 4 * i) : word >> 3, twice(7 << 9), sign);
    }
  }

  template <class To>
  struct Decoder {
    u32 factors;

    __device__ explicit Decoder(Group group) {
      const u32 as_bf16 = max(group.scale << 7, 0x40u);  // 2^-127 is subnormal
      factors = twice(To::is_bf16 ? as_bf16 : To::narrow(Bf16::widen(as_bf16)));
    }

    __device__ u32 pair(u32 word, int i) const {
      const u32 number = times_pair<To>(moved<To>(word, i), two_to<To>(To::is_bf16 ? 126 : 14));
      return times_pair<To>(number, factors);
    }
  };

  template <class To>
  static constexpr bool has_quick = To::is_bf16;

  // A scale of up to 2 can take in the 2^126.
  struct Quick {
    u32 factors;

    static __device__ u32 excess(u32 scales) { return (scales + twice(127)) & twice(256); }

    __device__ explicit Quick(u32 scales) : factors((scales << 7) + twice(126 << 7)) {}

    __device__ u32 pair(u32 word, int i, int row) const {
      return times_pair<Bf16>(moved<Bf16>(word, i), twice_half(factors, row));
    }
  };
};
