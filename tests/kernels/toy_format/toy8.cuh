#pragma once

#include "formats.cuh"

struct Toy8 : Bytes<Toy8, 1, 0> {
  template <class To>
  static __device__ u32 widen(u32 word, int upper) {
    const signed char low = word >> 16 * upper, high = word >> (16 * upper + 8);
    return To::narrow(low) | u32(To::narrow(high)) << 16;
  }
};
