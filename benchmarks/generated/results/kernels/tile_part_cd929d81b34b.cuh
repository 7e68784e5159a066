// Some of an expert's sorted pairs, and which block of their product this is.
struct TilePart {
  int expert;
  u32 first, pairs, block;
};

// An expert's blocks are neighbours, and those that read the same weights are next to each other,
// so that only the first of them goes to DRAM. The blocks of unused tiles come last, with no pairs.
template <class P>
__device__ inline TilePart part_of_tile(const Tile* tiles) {
  // The second product starts only after this wait, so it can fetch its weights at once.
  if constexpr (P::chained && !P::overlap) await_previous_kernel();
  const Tile tile = tiles[blockIdx.x / P::tile_blocks];
  if (!tile.pairs) {
    if constexpr (P::overlap) await_previous_kernel();
    return {};
  }
  const u32 count = (tile.pairs + P::n - 1u) / P::n, each = (tile.pairs + count - 1) / count;
  const u32 cluster = (blockIdx.x - tile.first_tile * P::tile_blocks) / P::blocks_k;
  const u32 skipped = cluster % count * each;
  return {tile.expert, tile.first_pair + skipped, min(each, tile.pairs - skipped),
          cluster / count * P::blocks_k + blockIdx.x % P::blocks_k};
}
