#pragma once

#include "../formats/fp8.cuh"

// Leaves x in the workspace as an FP8 product wants it: in e4m3, with its scales. A block takes a
// token, and a thread 16 numbers of it on each lap.
//
//   token   | thread 0 | ... | thread 7 | thread 8 | ... |      then the next lap
//           |<--- a block's one scale -->|                      or one for the whole token
//
// A 16-bit x is rounded: scale = largest / 448, and q = x * (448 / largest) to nearest. A NaN or an
// infinity so becomes a NaN of its own token. An x in FP8 is taken as it is, and only if it
// `copies`.
//
// cuBLASLt has rules for scales by block. Tokens come in a `multiple`, so zeros follow the last,
// and their scales lie block by block. A row of the weights' scales has such a multiple too.
template <class P>
struct Fp8Inputs {
  using Given = typename P::Given;
  using Tokens = typename P::Tokens;

  static constexpr bool rounds = !Given::scaled, by_block = Tokens::scale_depth > 0;
  static constexpr int packs = 16 / Given::in_pack, lap_step = 16 * P::threads;
  static constexpr int laps = (P::k + lap_step - 1) / lap_step;
  static constexpr int sharers = by_block ? Tokens::scale_depth / 16 : 32;  // lanes, of a scale
  static_assert(P::k % 16 == 0 && P::ldb % Given::in_pack == 0,
                "a thread's numbers are whole packs");

  static __device__ float number(const Pack (&given)[packs], int i) {
    return P::In::widen(u16(given[i / 8].pair[i / 2 % 4] >> i % 2 * 16));
  }

  // Of each lap's numbers, and those that share their scale.
  static __device__ void find_largest(float (&largest)[laps], const Pack (&given)[laps][packs]) {
#pragma unroll
    for (int lap = 0; lap < laps; ++lap) {
      // The floor keeps 448 / largest finite.
      largest[lap] = by_block || lap == 0 ? 0x1p-100f : largest[lap - 1];
#pragma unroll
      for (int i = 0; i < 16; ++i) largest[lap] = fmaxf(largest[lap], fabsf(number(given[lap], i)));
      if (by_block || lap == laps - 1) largest[lap] = among_lanes(largest[lap]);
    }
    if constexpr (!by_block) {
      __shared__ float of_warps[P::threads / 32];
      if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = largest[laps - 1];
      __syncthreads();
      const float all = among_lanes(of_warps[threadIdx.x % 32 % (P::threads / 32)]);
#pragma unroll
      for (int lap = 0; lap < laps; ++lap) largest[lap] = all;
    }
  }

  static __device__ float among_lanes(float largest) {
#pragma unroll
    for (int far = 1; far < sharers; far *= 2)
      largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, far));
    return largest;
  }

  static __device__ Pack rounded(const Pack (&given)[packs], float largest) {
    const float factor = 448 / largest;
    Pack pack = {};
#pragma unroll
    for (int i = 0; i < 16; i += 2) {
      pack.pair[i / 4] |= to_fp8_pair(number(given, i) * factor, number(given, i + 1) * factor)
                          << i % 4 * 8;
    }
    return pack;
  }

  static __device__ void pad_weight_scales(const float* from, float* to, int blocks) {
    constexpr int length = (P::k + 127) / 128,
                  pitch = (length + P::multiple - 1) / P::multiple * P::multiple;
    for (int i = blockIdx.x * P::threads + threadIdx.x; i < P::padded_rows * pitch;
         i += blocks * P::threads) {
      to[i] = i % pitch < length ? from[i / pitch * length + i % pitch] : 0;
    }
  }

  static __device__ void run(const typename Given::Stored* x, const float* x_scales,
                             const float* w_scales, u8* to, float* scales, float* padded_w_scales,
                             int tokens) {
    await_previous_kernel();
    const int token = blockIdx.x, padded = (tokens + P::multiple - 1) / P::multiple * P::multiple;
    if (token >= padded) return;

    Pack given[laps][packs] = {};
#pragma unroll
    for (int i = 0; i < laps * packs * P::copies; ++i) {
      const int k = i / packs * lap_step + 16 * threadIdx.x + i % packs * Given::in_pack;
      const u16* start = reinterpret_cast<const u16*>(x + token * P::ldb + k);
      if (token < tokens && k < P::k) given[i / packs][i % packs] = load_ordered(start);
    }
    float largest[laps];
    if constexpr (rounds) find_largest(largest, given);

#pragma unroll
    for (int lap = 0; lap < laps; ++lap) {
      const int k = lap * lap_step + 16 * threadIdx.x;
      if (k >= P::k) break;
      Pack pack = given[lap][0];
      if constexpr (rounds) pack = rounded(given[lap], largest[lap]);
      if constexpr (P::copies) *reinterpret_cast<Pack*>(to + i64(token) * P::k + k) = pack;
      if (by_block ? threadIdx.x % sharers != 0 : k != 0) continue;
      float& scale =
          scales[P::multiple > 1 ? k / 128 * padded + token : Tokens::scale_index(token, k, P::k)];
      if constexpr (rounds) {
        scale = largest[lap] / 448;
      } else {
        scale = token < tokens ? x_scales[Given::scale_index(token, k, P::k)] : 0;
      }
    }
    if constexpr (P::padded_rows > 0) pad_weight_scales(w_scales, padded_w_scales, padded);
  }
};
