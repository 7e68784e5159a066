#pragma once

#include "experts.cuh"

// Some of an expert's sorted pairs, and which part of their product this is.
struct TilePart {
  int expert;
  u32 first, pairs, index;
};

// Tiles can be read after this. The second product starts only after the first one's wait, so it
// can fetch its weights at once. A block that will end with no work must not let the next kernel in
// before the previous one has ended.
template <class P>
__device__ inline void await_tiles(const Tile* tiles) {
  if constexpr (P::chained) {
    if (!P::overlap || !tiles[blockIdx.x / P::tile_parts].pairs) await_previous_kernel();
  }
}

// An expert's parts are neighbours, and those that read the same weights are next to each other, so
// that only the first of them goes to DRAM. The parts of unused tiles come last, with no pairs.
// Each of an expert's tiles but the last has the same multiple of the `grain` of pairs.
template <class P, int grain = 1>
__device__ inline TilePart part_of_tile(const Tile* tiles, u32 index) {
  const Tile tile = tiles[index / P::tile_parts];
  if (!tile.pairs) return {};
  const u32 count = (tile.pairs + P::n - 1u) / P::n;
  const u32 each = ((tile.pairs + count - 1) / count + grain - 1) / grain * grain;
  const u32 cluster = (index - tile.first_tile * P::tile_parts) / P::blocks_k;
  const u32 skipped = cluster % count * each;
  return {tile.expert, tile.first_pair + skipped, min(each, tile.pairs - skipped),
          cluster / count * P::blocks_k + index % P::blocks_k};
}
