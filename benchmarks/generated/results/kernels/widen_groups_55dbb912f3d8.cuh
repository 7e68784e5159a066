// Writes 4-bit rows to the workspace as 16-bit numbers, for the library to multiply. Four threads
// share a pack, so that a warp's stores are contiguous. It runs from sm_80, at any alignment.
//
//   from   rows 0 .. P::rows - 1, and for a gate as many from row `up` on
//   to     those rows one after another
template <class P>
struct WidenGroups {
  using Format = typename P::Format;
  using In = typename P::In;
  using Groups = typename Format::Groups;

  static constexpr int packs = P::k / Format::in_pack, total = (P::up ? 2 : 1) * P::rows * packs;

  static __device__ u32 scaled(u32 pair, float scale) {
    return In::narrow(In::widen(pair) * scale) | u32(In::narrow(In::widen(pair >> 16) * scale))
                                                     << 16;
  }

  static __device__ void run(const u8* __restrict__ from,
                             const typename Groups::Scale* __restrict__ scales,
                             const u8* __restrict__ zero_points, u16* __restrict__ to) {
    const bool aligned = reinterpret_cast<u64>(from) % sizeof(Pack) == 0;
    const u32 quarter = threadIdx.x % 4, first = (blockIdx.x * P::threads + threadIdx.x) / 4;
    for (u32 i = first; i < total; i += P::blocks * P::threads / 4) {
      const u32 line = i / packs, k = i % packs * Format::in_pack;
      const i64 row = line < P::rows ? line : line - P::rows + P::up;
      const u8* start = from + row * (P::k / 2) + k / 2;
      const Groups own = Groups{scales, zero_points} + row * Format::pitch_of(P::k);
      const Group group = Format::template prepared<In>((own + Format::groups_before(k)).load());
      Pack pack = {};
      if (aligned) {
        pack = *reinterpret_cast<const Pack*>(start);
      } else {
#pragma unroll
        for (int j = 0; j < 16; ++j) pack.pair[j / 4] |= u32(start[j]) << j % 4 * 8;
      }
      const typename Format::template Decoder<In> decoder(group);
#pragma unroll
      for (u32& word : pack.pair) {
        // A pair's place must be a constant, and its half of the pack may have a scale of its own.
        const u32 shifted = word >> quarter % 2 * 4;
        word = quarter < 2 ? decoder.pair(shifted, 0) : decoder.pair(shifted, 2);
        if constexpr (Format::has_row_scale) word = scaled(word, Format::row_scale(own, P::k));
      }
      reinterpret_cast<Pack*>(to)[4 * i + quarter] = pack;
    }
  }
};
