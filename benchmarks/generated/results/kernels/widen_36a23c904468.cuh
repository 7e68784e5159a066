// Writes quantised rows to the workspace as 16-bit numbers, scales included, for the library to
// multiply. A thread takes a pack at a time. It runs on any card from sm_80, at any alignment.
//
//   from   rows 0 .. count - 1, and for a gate as many from row `up` on
//   to     those rows one after another, each padded with zeros to whole packs
template <class P>
struct Widen {
  using Format = typename P::Format;
  using Wide = typename P::Wide;

  static constexpr int each = Format::in_pack, packs = (P::k + each - 1) / each;
  static_assert(Format::scale_depth % each == 0, "a pack has one scale");

  static __device__ void run(const typename Format::Stored* from, const float* scales, u16* to,
                             int count = P::rows, int ld = P::k) {
    const bool aligned = (reinterpret_cast<u64>(from) | ld | P::k) % sizeof(Pack) == 0;
    const u32 total = (P::up ? 2 : 1) * count * packs;
    for (u32 i = blockIdx.x * P::threads + threadIdx.x; i < total; i += P::blocks * P::threads) {
      const int line = i / packs, k = i % packs * each,
                row = line < count ? line : line - count + P::up;
      const auto* start = from + i64(row) * ld + k;
      Pack pack = {};
      if (aligned) {
        pack = *reinterpret_cast<const Pack*>(start);
      } else {
#pragma unroll
        for (int j = 0; j < each; ++j)
          pack.pair[j / 4] |= k + j < P::k ? u32(start[j]) << j % 4 * 8 : 0;
      }
      const float scale = scales[Format::scale_index(row, k, P::k)] * Format::template unit<Fp16>;
      const auto scaled = [scale](u16 bits) -> u32 {
        return Wide::narrow(Fp16::widen(bits) * scale);
      };
      Pack wide[each / 8];
#pragma unroll
      for (int j = 0; j < each / 2; ++j) {
        const u32 pair = Format::template pair<Fp16>(&pack, j);
        wide[j / 4].pair[j % 4] = scaled(pair) | scaled(pair >> 16) << 16;
      }
#pragma unroll
      for (int j = 0; j < each / 8; ++j) reinterpret_cast<Pack*>(to + u64(i) * each)[j] = wide[j];
    }
  }
};
