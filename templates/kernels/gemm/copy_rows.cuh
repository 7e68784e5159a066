#pragma once

#include "../ptx/primitives.cuh"

// Copies up to P::n rows of P::m 16-bit numbers from a packed buffer to rows that lie P::ldc apart,
// at any alignment. Stores are aligned to 16 bytes, so it is the loads that are shifted.
//
//   to     ... | lead | pack of thread 0 | pack of thread 1 | ... | tail |    16-byte bounds
//   from       |  the row's m numbers, read 4 bytes at a time and shifted  |
template <class P>
struct CopyRows {
  static constexpr int threads = 256, each = 4;  // packs a thread
  static constexpr int blocks_a_row = (P::m / 8 + 1 + threads * each - 1) / (threads * each);
  static_assert(P::m % 2 == 0, "every row of the buffer starts on a word");
  static_assert(P::ldc >= P::m, "the rows must not overlap");

  static __device__ void run(const u16* __restrict__ from, u16* __restrict__ to, int rows) {
    const i64 row = blockIdx.x / blocks_a_row;
    if (row >= rows) return;
    from += row * P::m, to += row * P::ldc;
    const int lead = reinterpret_cast<unsigned long long>(to) / 2 % 8;
    const int start = (blockIdx.x % blocks_a_row * each * threads + threadIdx.x) * 8 - lead;

    // A pack that starts at an odd element straddles five words.
    u32 words[each][5] = {};
#pragma unroll
    for (int i = 0; i < each; ++i) {
      const int first = start + i * threads * 8;
      if (first < 0 || first + 8 > P::m) continue;
#pragma unroll
      for (int w = 0; w < 5; ++w) {
        if (w < 4 || lead % 2) words[i][w] = reinterpret_cast<const u32*>(from)[first / 2 + w];
      }
    }
#pragma unroll
    for (int i = 0; i < each; ++i) {
      const int first = start + i * threads * 8;
      if (first >= 0 && first + 8 <= P::m) {
        Pack pack;
#pragma unroll
        for (int w = 0; w < 4; ++w) {
          pack.pair[w] = __funnelshift_r(words[i][w], words[i][w + 1], lead % 2 * 16);
        }
        *reinterpret_cast<Pack*>(to + first) = pack;
      } else {
        for (int e = max(first, 0); e < min(first + 8, P::m); ++e) to[e] = from[e];
      }
    }
  }
};
