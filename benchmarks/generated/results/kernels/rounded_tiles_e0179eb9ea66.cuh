// Runs one of an experts layer's two products with its input in bytes. The first gathers its rows
// of x, and leaves y so too for the second. Tiles are filled a warpgroup at a time.
template <class P>
struct RoundedTiles {
  template <class Y>
  static __device__ void run(const Tile* tiles, const int* sources, const u8* x,
                             const float* x_scales, Y* y, float* y_scales, const u8* w,
                             const u16* bias, const float* scales, const u8*) {
    await_tiles<P>(tiles);
    const TileJobs<P, 64> jobs{tiles, {w, bias, {scales}}};
    ByteTiles<P>::run_jobs(jobs, x, x_scales, sources, y, y_scales);
  }
};
