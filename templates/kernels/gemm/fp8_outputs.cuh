#pragma once

#include "../formats/to_fp8.cuh"

// Takes the place of a pipeline's y, and leaves it in e4m3 for the next product. A block has 128
// outputs of each token, which get one scale. They come through a tile in shared memory, since
// every warp has some of each token's.
template <class P>
struct Fp8Outputs {
  static constexpr int block = 128, scales_each = (P::ldc + block - 1) / block;
  // The padding puts the four tokens that a warp stores at once on different banks.
  static constexpr int tile_pitch = block + 8;
  static_assert(P::rows == 2 * block && P::Activation::gated, "a block has one scale's outputs");
  static_assert(P::ldc % 16 == 0, "a thread's numbers are a whole pack");

  u8* numbers;
  float* scales;

  __device__ Fp8Outputs from(i64 token) const {
    return {numbers + token * P::ldc, scales + token * scales_each};
  }

  // Eight lanes take a token.
  template <int threads>
  __device__ void take(const u16* tile, int first_output, int outputs, int tokens) const {
    const int output = threadIdx.x % 8 * 16;
#pragma unroll
    for (int first = 0; first < P::width; first += threads / 8) {
      const int token = first + threadIdx.x / 8;
      const bool exists = token < tokens && output < outputs;
      const Pack* packs = reinterpret_cast<const Pack*>(tile + token * tile_pitch + output);
      Sixteen<typename P::Out> own = {};
      if (exists) own = {{packs[0], packs[1]}};
      const float largest = largest_among<8>(own.largest());
      if (!exists) continue;
      const Fp8Outputs row = from(token);
      *reinterpret_cast<Pack*>(row.numbers + first_output + output) = own.rounded(largest);
      if (output == 0) row.scales[first_output / block] = largest / 448;
    }
  }
};
