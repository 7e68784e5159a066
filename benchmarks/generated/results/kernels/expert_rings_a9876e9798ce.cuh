// The products of an experts layer, for kernels that take jobs through a ring.

// Gives a job of some tile from its index.
template <class P, int grain = 1>
struct TileJobs {
  const Tile* tiles;
  Stacked<P> stacked;

  __device__ Job<P> operator()(u32 index) const {
    const TilePart part = part_of_tile<P, grain>(tiles, index);
    const auto own = stacked.of(part.expert);
    return Job<P>{own.w, own.groups, own.bias}.place(part.index, part.pairs, part.first);
  }
};

// Runs one of the two products in a pipeline. The first gathers its rows of x.
template <class P, class Product>
struct ExpertRings {
  static __device__ void run(const Tile* tiles, const int* sources, const u16* x, u16* y,
                             const typename P::Weights::Stored* w, const u16* bias,
                             const typename Stacked<P>::Groups::Scale* scales,
                             const u8* zero_points) {
    await_tiles<P>(tiles);
    const TileJobs<P> jobs{tiles, {w, bias, {scales, zero_points}}};
    Product::run_jobs(jobs, x, nullptr, sources, y);
  }
};
