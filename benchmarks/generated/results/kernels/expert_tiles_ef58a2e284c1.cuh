// Runs one of an experts layer's two products on each tile of sorted pairs, as a small batch or a
// pipeline would run a linear layer of P::n tokens. The first product gathers its rows of x.
//
// An expert's blocks are neighbours, and those that read the same weights are next to each other,
// so that only the first of them goes to DRAM. The blocks of unused tiles come last.
template <class P, class Product>
struct ExpertTiles {
  static __device__ void run(const Tile* tiles, const int* sources, const u16* x, u16* y,
                             const typename P::Weights::Stored* w, const u16* bias,
                             const typename Stacked<P>::Groups::Scale* scales,
                             const u8* zero_points) {
    // The second product starts only after this wait, so it can fetch its weights at once.
    if constexpr (P::chained && !P::overlap) await_previous_kernel();
    const Tile tile = tiles[blockIdx.x / P::tile_blocks];
    if (!tile.pairs) return P::overlap ? await_previous_kernel() : void();

    const u32 count = (tile.pairs + P::n - 1u) / P::n, each = (tile.pairs + count - 1) / count;
    const u32 cluster = (blockIdx.x - tile.first_tile * P::tile_blocks) / P::blocks_k;
    const u32 skipped = cluster % count * each, first = tile.first_pair + skipped;
    const u32 block = cluster / count * P::blocks_k + blockIdx.x % P::blocks_k;
    const auto own = Stacked<P>{w, bias, {scales, zero_points}}.of(tile.expert);
    Product::run(own.w, P::Tokens::gathered ? x : x + first * P::ldb, y + first * P::ldc, 1, 0,
                 nullptr, own.bias, min(each, tile.pairs - skipped), own.groups.scales, nullptr,
                 own.groups.zero_points, block, sources + first);
  }
};
