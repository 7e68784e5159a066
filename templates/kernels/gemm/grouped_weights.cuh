#pragma once

#include "dense_weights.cuh"

// The pipeline's decoder for 4-bit weights. Each lane reads one word of each pack of its two rows,
// which holds just the numbers that a product wants from that lane.
//
// Scales stay out of the ring. The four lanes that share rows each load one of the next four
// groups, long before they are needed, and pass them round.
template <class P>
struct GroupedOutIn : DealtRows<P> {
  using Rows = DealtRows<P>;
  using Format = typename P::Weights;
  using Decoder = typename Format::template Decoder<typename P::In>;

  static constexpr int across = P::depth / Format::in_pack, overrun = 0;
  static constexpr int groups = Format::groups_in(P::k), group_size = P::k / groups;
  struct Scales {};

  struct alignas(1024) Stage {
    Pack packs[Rows::lines][across];

    // Row `first + line`. The swizzle puts any 8 rows of a pack on different banks.
    __device__ Pack* at(int first, u32 line, u32 pack) {
      constexpr int rows_in_line = across < 8 ? 8 / across : 1;
      line += first % 8;
      return &packs[line][pack ^ line % 8 / rows_in_line] + first / 8 * 8 * across;
    }
  };

  static __device__ void copy(Stage& to, const u8* w, int first_output, int outputs, int k, int ks,
                              u32 thread) {
    const int pack = thread % across, line = thread / across;
    w += (first_output + Rows::source_of(line)) * (P::lda / 2) + k / 2 + sizeof(Pack) * pack;
    outputs -= Rows::output_of(line);
#pragma unroll
    for (int first = 0; first < Rows::lines; first += copiers / across) {
      const u8* from = w + Rows::source_of(first) * (P::lda / 2);
      start_copy<true>(to.at(first, line, pack), reinterpret_cast<const u16*>(from),
                       Format::in_pack * pack < ks, Rows::output_of(first) < outputs);
    }
  }

  typename Format::Groups rows[2];
  Group next[2], now[2];
  u32 current[2], words[4], line;
  int first_k;

  // A lane with no row of its own must take part, so it repeats another's.
  __device__ void start(typename Format::Groups all, int first_output, int outputs, int k,
                        int warp) {
    line = 16 * warp < Rows::lines ? 16 * warp : 0, first_k = k;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const u32 row = line + threadIdx.x % 32 / 4 + 8 * i;
      const int source = first_output + (Rows::output_of(row) < outputs ? Rows::source_of(row) : 0);
      rows[i] = all + i64(source) * groups;
    }
    fetch(Format::groups_before(k) / 4 * 4);
  }

  __device__ void fetch(int first) {
    const int group = min(first + int(threadIdx.x % 4), groups - 1);
    next[0] = (rows[0] + group).load(), next[1] = (rows[1] + group).load();
  }

  __device__ void advance(u32 k) {
    if (k != first_k && (groups == 1 || k % (4 * group_size))) return;
#pragma unroll
    for (int i = 0; i < 2; ++i) current[i] = next[i].scale | next[i].zero_point << 16;
    if (groups > 4) fetch(Format::groups_before(k) / 4 * 4 + 4);
  }

  __device__ Group group(int i, u32 k) const {
    const u32 word = __shfl_sync(~0u, current[i], Format::groups_before(k) % 4, 4);
    return {word & 0xffff, word >> 16};
  }

  // A pack is two slices of 16 values of k. Those of a stage, which starts at k, are taken in
  // order.
  __device__ void decode(u32 (&a)[2][4], Stage& w, u32 k, int pack) {
    const int offset = pack * Format::in_pack, lane = threadIdx.x % 32;
    if (offset % (4 * group_size) == 0) advance(k + offset);
    if (offset % group_size == 0) now[0] = group(0, k + offset), now[1] = group(1, k + offset);
    if (pack % 2 == 0) load_words(words, w.at(0, line + lane % 16, pack + lane / 16));
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      a[i / 4][i % 4] = Decoder(now[i % 2]).pair(words[pack % 2 * 2 + i % 2], i / 2);
    }
  }
};
