#pragma once

#include "experts.cuh"

// Sorts the pairs by expert, and cuts each expert's into tiles of up to P::width.
//
//   tiles    an entry for each of P::tiles
//   sources  the token of each sorted pair
//   places   where each pair lies among the sorted ones, or -1 if its id is no expert
//
// A block places a slice of the pairs. Each counts them all, which is quicker than hearing from the
// others. Within a slice, an expert's pairs are in any order. No sum depends on that.
template <class P>
struct ExpertSort {
  static constexpr int batch = 8;  // ids that a thread has in flight

  static __device__ void run(const int* ids, Tile* tiles, int* sources, int* places, int tokens) {
    // Each expert's pairs before this slice, which become its next place, and those from it on.
    __shared__ int next[P::experts], rest[P::experts], used_tiles;
    const int pairs = tokens * P::top_k, start = blockIdx.x * P::slice;
    for (int i = threadIdx.x; i < P::experts; i += P::threads) next[i] = rest[i] = 0;
    if constexpr (P::chained) await_previous_kernel();
    if (start >= pairs && blockIdx.x > 0) return;
    __syncthreads();

    for (int first = threadIdx.x; first < pairs; first += batch * P::threads) {
      int own[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        own[i] = first + i * P::threads < pairs ? ids[first + i * P::threads] : -1;
      }
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        int* counts = first + i * P::threads < start ? next : rest;
        if (is_expert<P>(own[i])) atomicAdd(counts + own[i], 1);
      }
    }
    __syncthreads();

    // One warp adds up what comes before each expert, a lane for each run of them.
    if (threadIdx.x < 32) {
      constexpr int run = (P::experts + 31) / 32;
      const int first = threadIdx.x * run, end = min(first + run, P::experts);
      u32 pair = 0, tile = 0;
      for (int expert = first; expert < end; ++expert) {
        pair += next[expert] + rest[expert], tile += tiles_for(next[expert] + rest[expert]);
      }
      pair = sum_before(pair), tile = sum_before(tile);
      for (int expert = first; expert < end; ++expert) {
        const Tile entry{expert, int(tile), int(pair), next[expert] + rest[expert]};
        for (int i = 0; blockIdx.x == 0 && i < tiles_for(entry.pairs); ++i) tiles[tile++] = entry;
        next[expert] += pair, pair += entry.pairs;
      }
      if (threadIdx.x == 31) used_tiles = blockIdx.x == 0 ? tile : P::tiles;
    }
    __syncthreads();

    for (int i = used_tiles + threadIdx.x; i < P::tiles; i += P::threads) tiles[i] = {};
    for (int pair = start + threadIdx.x; pair < min(pairs, start + P::slice); pair += P::threads) {
      const int id = ids[pair], place = is_expert<P>(id) ? atomicAdd(next + id, 1) : -1;
      places[pair] = place;
      if (place >= 0) sources[place] = pair / P::top_k;
    }
  }

  static __device__ int tiles_for(u32 pairs) { return (pairs + P::width - 1) / P::width; }

  // Of the lower lanes' values.
  static __device__ u32 sum_before(u32 own) {
    u32 sum = own;
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
      const u32 other = __shfl_sync(~0u, sum, (threadIdx.x - step) % 32, 32);
      if (threadIdx.x >= step) sum += other;
    }
    return sum - own;
  }
};
