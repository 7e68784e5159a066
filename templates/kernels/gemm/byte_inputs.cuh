#pragma once

#include "../formats/rounding.cuh"

// Leaves x in the workspace as a product of bytes wants it, with its scales. A block takes a
// token, and a thread 16 numbers of it on each lap.
//
//   token   | thread 0 | ... | thread 7 | thread 8 | ... |      then the next lap
//           |<--- a block's one scale -->|                      or one for the whole token
//
// A 16-bit x is rounded. An x in FP8 is taken as it is, and only if it `copies`.
//
// cuBLASLt has rules for scales by block. Tokens come in a `multiple`, so zeros follow the last,
// and their scales lie block by block. A row of the weights' scales has such a multiple too.
template <class P>
struct ByteInputs {
  using Given = typename P::Given;
  using Tokens = typename P::Tokens;
  using Numbers = Sixteen<typename P::In>;

  static constexpr bool rounds = !Given::scaled, by_block = Tokens::scale_depth > 0;
  static constexpr int packs = 16 / Given::in_pack, lap_step = 16 * P::threads;
  static constexpr int laps = (P::k + lap_step - 1) / lap_step;
  static constexpr int sharers = by_block ? Tokens::scale_depth / 16 : 32;  // lanes, of a scale
  static_assert(P::k % 16 == 0 && P::ldb % Given::in_pack == 0,
                "a thread's numbers are whole packs");

  // Of each lap's numbers, and those that share their scale.
  static __device__ void find_largest(float (&largest)[laps], const Numbers (&given)[laps]) {
#pragma unroll
    for (int lap = 0; lap < laps; ++lap) {
      largest[lap] = given[lap].largest(by_block || lap == 0 ? least_largest : largest[lap - 1]);
      if (by_block || lap == laps - 1) largest[lap] = largest_among<sharers>(largest[lap]);
    }
    if constexpr (!by_block) {
      __shared__ float of_warps[P::threads / 32];
      if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = largest[laps - 1];
      __syncthreads();
      const float all = largest_among<32>(of_warps[threadIdx.x % 32 % (P::threads / 32)]);
#pragma unroll
      for (int lap = 0; lap < laps; ++lap) largest[lap] = all;
    }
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

    Numbers given[laps] = {};
#pragma unroll
    for (int i = 0; i < laps * packs * P::copies; ++i) {
      const int k = i / packs * lap_step + 16 * threadIdx.x + i % packs * Given::in_pack;
      const u16* start = reinterpret_cast<const u16*>(x + token * P::ldb + k);
      if (token < tokens && k < P::k) given[i / packs].packs[i % packs] = load_ordered(start);
    }
    float largest[laps];
    if constexpr (rounds) find_largest(largest, given);

#pragma unroll
    for (int lap = 0; lap < laps; ++lap) {
      const int k = lap * lap_step + 16 * threadIdx.x;
      if (k >= P::k) break;
      Pack pack = given[lap].packs[0];
      if constexpr (rounds) pack = given[lap].template rounded<Tokens>(largest[lap]);
      if constexpr (P::copies) *reinterpret_cast<Pack*>(to + i64(token) * P::k + k) = pack;
      if (by_block ? threadIdx.x % sharers != 0 : k != 0) continue;
      float& scale =
          scales[P::multiple > 1 ? k / 128 * padded + token : Tokens::scale_index(token, k, P::k)];
      if constexpr (rounds) {
        scale = largest[lap] / Tokens::most;
      } else {
        scale = token < tokens ? x_scales[Given::scale_index(token, k, P::k)] : 0;
      }
    }
    if constexpr (P::padded_rows > 0) pad_weight_scales(w_scales, padded_w_scales, padded);
  }
};
