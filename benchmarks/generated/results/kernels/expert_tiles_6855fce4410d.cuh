// Runs one of an experts layer's two products on each tile of sorted pairs, as a small batch would
// run a linear layer of P::n tokens. The first product gathers its rows of x.
template <class P>
struct ExpertTiles {
  static __device__ void run(const Tile* tiles, const int* sources, const u16* x, u16* y,
                             const typename P::Weights::Stored* w, const u16* bias,
                             const typename Stacked<P>::Groups::Scale* scales,
                             const u8* zero_points) {
    await_tiles<P>(tiles);
    const TilePart part = part_of_tile<P>(tiles, blockIdx.x);
    if (!part.pairs) return;
    const auto own = Stacked<P>{w, bias, {scales, zero_points}}.of(part.expert);
    SmallBatch<P>::run(own.w, P::Tokens::gathered ? x : x + part.first * P::ldb,
                       y + part.first * P::ldc, 1, 0, nullptr, own.bias, part.pairs,
                       own.groups.scales, nullptr, own.groups.zero_points, part.index,
                       sources + part.first);
  }
};
