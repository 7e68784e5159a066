// Sorts the pairs by expert, in one block, and cuts each expert's into tiles of up to P::width.
//
//   tiles    an entry for each of P::tiles
//   sources  the token of each sorted pair
//   places   where each pair lies among the sorted ones, or -1 if its id is no expert
//
// An expert's pairs are in whatever order they were counted. No sum depends on that.
template <class P>
struct ExpertSort {
  static __device__ void run(const int* ids, Tile* tiles, int* sources, int* places, int tokens) {
    __shared__ int counts[P::experts], firsts[P::experts], used_tiles;
    const int pairs = tokens * P::top_k;
    for (int expert = threadIdx.x; expert < P::experts; expert += P::threads) counts[expert] = 0;
    if constexpr (P::chained) await_previous_kernel();
    __syncthreads();

#pragma unroll 4
    for (int pair = threadIdx.x; pair < pairs; pair += P::threads) {
      if (const int id = ids[pair]; is_expert<P>(id)) places[pair] = atomicAdd(counts + id, 1);
    }
    __syncthreads();

    // One warp adds up what comes before each expert, a lane for each run of them.
    if (threadIdx.x < 32) {
      constexpr int run = (P::experts + 31) / 32;
      const int first = threadIdx.x * run, end = min(first + run, P::experts);
      u32 pair = 0, tile = 0;
      for (int expert = first; expert < end; ++expert) {
        pair += counts[expert], tile += tiles_for(counts[expert]);
      }
      pair = sum_before(pair), tile = sum_before(tile);
      for (int expert = first; expert < end; ++expert) {
        const Tile entry{expert, int(tile), int(pair), counts[expert]};
        for (int i = 0; i < tiles_for(entry.pairs); ++i) tiles[tile++] = entry;
        firsts[expert] = pair, pair += entry.pairs;
      }
      if (threadIdx.x == 31) used_tiles = tile;
    }
    __syncthreads();

    for (int i = used_tiles + threadIdx.x; i < P::tiles; i += P::threads) tiles[i] = {};
#pragma unroll 4
    for (int pair = threadIdx.x; pair < pairs; pair += P::threads) {
      const int id = ids[pair], place = is_expert<P>(id) ? firsts[id] + places[pair] : -1;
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
