// The pipeline's decoder for 4-bit weights. Each lane reads one word of each pack of its two rows,
// which holds just the numbers that a product wants from that lane.
//
// Scales stay out of the ring. The four lanes that share rows each load a quarter of the next
// window of groups, a stage or more before they are needed, and pass them round.
template <class P>
struct GroupedOutIn : DealtRows<P> {
  using Rows = DealtRows<P>;
  using Format = typename P::Weights;
  using Groups = typename Format::Groups;
  using Decoder = typename Format::template Decoder<typename P::In>;

  static constexpr int across = P::depth / Format::in_pack, overrun = 0;
  static constexpr int groups = Format::groups_in(P::k), group_size = P::k / groups;
  static constexpr int loads = (P::depth / group_size + 3) / 4 + (P::depth < group_size);
  static constexpr int window = 4 * loads;
  static constexpr bool has_quick = Format::template has_quick<typename P::In>;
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
    // The threads may take more rows at once than a block has left.
    constexpr bool is_whole = rows_are_whole<P> && Rows::lines % (copiers / across) == 0;
    const int pack = thread % across, line = thread / across;
    w += (first_output + Rows::source_of(line)) * (P::lda / 2) + k / 2 + sizeof(Pack) * pack;
    outputs -= Rows::output_of(line);
#pragma unroll
    for (int first = 0; first < Rows::lines; first += copiers / across) {
      const u8* from = w + Rows::source_of(first) * (P::lda / 2);
      start_copy<true>(to.at(first, line, pack), reinterpret_cast<const u16*>(from),
                       Format::in_pack * pack < ks, is_whole || Rows::output_of(first) < outputs);
    }
  }

  // The scales of `count` values of k from k on. A miss would hold up the multipliers for a stage.
  static __device__ void prefetch(Groups all, int first_output, int outputs, int k, int count,
                                  u32 thread) {
    constexpr int in_run = 64 / sizeof(typename Groups::Scale);
    const int first = min(Format::groups_before(k), groups - 1u);
    const int last = min(Format::groups_before(k + count - 1), groups - 1u);
#pragma unroll 1
    for (int row = thread; row < Rows::lines && Rows::output_of(row) < outputs; row += copiers) {
      const Groups own = all + i64(first_output + Rows::source_of(row)) * groups;
#pragma unroll 1
      for (int group = first; group < last + in_run; group += in_run) {
        const Groups at = own + min(group, last);
        prefetch_line(at.scales);
        if constexpr (Groups::zero_points_exist) prefetch_line(at.zero_points);
      }
    }
  }

  Groups rows[2];
  Group next[loads][2], held[loads], now;  // the last two have a row in each half
  u32 words[2][4], line;
  int first_k;
  bool is_quick;

  // A lane with no row of its own must take part, so it repeats another's.
  __device__ void start(Groups all, int first_output, int outputs, int k, int strip) {
    line = 16 * strip < Rows::lines ? 16 * strip : 0, first_k = k;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const u32 row = line + threadIdx.x % 32 / 4 + 8 * i;
      const int source = first_output + (Rows::output_of(row) < outputs ? Rows::source_of(row) : 0);
      rows[i] = all + i64(source) * groups;
    }
    fetch(Format::groups_before(k) / window * window);
  }

  __device__ void fetch(int first) {
#pragma unroll
    for (int i = 0; i < loads; ++i) {
      const int group = min(first + 4 * i + int(threadIdx.x % 4), groups - 1);
      next[i][0] = (rows[0] + group).load(), next[i][1] = (rows[1] + group).load();
    }
  }

  __device__ void advance(u32 k) {
    if (k != first_k && (groups == 1 || k % (window * group_size))) return;
    u32 excess = 0;
#pragma unroll
    for (int i = 0; i < loads; ++i) {
      held[i].scale = next[i][0].scale | next[i][1].scale << 16;
      held[i].zero_point = next[i][0].zero_point | next[i][1].zero_point << 16;
      if constexpr (has_quick) excess |= Format::Quick::excess(held[i].scale);
    }
    if constexpr (has_quick) is_quick = __all_sync(~0u, !excess);
    if (groups > window) fetch(Format::groups_before(k) / window * window + window);
  }

  // Takes up the group of a pack, if it is a new one. Only a stage of several loads has its window
  // to itself.
  __device__ Group group_of(u32 k, int pack) {
    const int offset = pack * Format::in_pack;
    if (offset % group_size) return now;
    const Group own = held[offset / group_size / 4];
    const int lane = Format::groups_before(k + offset) % 4;
    now.scale = __shfl_sync(~0u, own.scale, lane, 4);
    if (Groups::zero_points_exist) now.zero_point = __shfl_sync(~0u, own.zero_point, lane, 4);
    return now;
  }

  // Two packs' words are loaded while the two before them are decoded.
  __device__ void load(Stage& w, int pack) {
    const int lane = threadIdx.x % 32;
    load_words(words[pack / 2 % 2], w.at(0, line + lane % 16, pack + lane / 16));
  }

  // After this, `is_quick` holds for the whole of the stage that starts at k.
  __device__ void open(Stage& w, u32 k) { load(w, 0), advance(k); }

  // A stage's packs are taken up in order, so many at a time.
  template <int packs>
  __device__ void take_up(Group (&own)[packs], Stage& w, u32 k, int first) {
    if (const int end = first + packs; end % 2 == 0 && end < across) load(w, end);
#pragma unroll
    for (int i = 0; i < packs; ++i) own[i] = group_of(k, first + i);
  }

  // Does all of that, from pack `first` on. A pack is two slices of 16 values of k.
  template <int slices>
  __device__ void decode(u32 (&a)[slices][4], Stage& w, u32 k, int first) {
    if (first == 0) open(w, k);
    Group own[slices / 2];
    take_up(own, w, k, first);
    if constexpr (has_quick) {
      if (is_quick) return decode_words<true>(a, own, first);
    }
    decode_words<false>(a, own, first);
  }

  template <bool quick, int slices>
  __device__ void decode_words(u32 (&a)[slices][4], const Group* own, int first) const {
#pragma unroll
    for (int i = 0; i < 4 * slices; ++i) {
      const int pack = first + i / 8, row = i % 2;
      const u32 word = words[pack / 2 % 2][pack % 2 * 2 + row];
      const Group both = own[i / 8];
      if constexpr (quick) {
        a[i / 4][i % 4] = typename Format::Quick(both.scale).pair(word, i % 8 / 2, row);
      } else {
        const Group group{both.scale >> 16 * row & 0xffff, both.zero_point >> 16 * row & 0xffff};
        a[i / 4][i % 4] = Decoder(group).pair(word, i % 8 / 2);
      }
    }
  }
};
