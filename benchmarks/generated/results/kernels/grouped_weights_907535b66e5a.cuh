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
  using In = typename P::In;
  using Decoder = typename Format::template Decoder<In>;

  static constexpr int across = P::depth / Format::in_pack, overrun = 0;
  static constexpr int groups = Format::groups_in(P::k), group_size = P::k / groups;
  static constexpr int loads = (P::depth / group_size + 3) / 4 + (P::depth < group_size);
  static constexpr int window = 4 * loads, pitch = Format::pitch_of(P::k);
  static constexpr bool has_quick = Format::template has_quick<In>;
  struct Scales {};

  // The groups of a lane's two rows. Each word has a row in each half: their scales, and then their
  // zero points. But a scale that fills a word has one to itself.
  struct Both {
    static constexpr bool has_second = Format::fills_word || Groups::zero_points_exist;
    u32 first, second;

    static __device__ Both of(Group one, Group other) {
      if (Format::fills_word) return {one.scale, other.scale};
      return {one.scale | other.scale << 16, one.zero_point | other.zero_point << 16};
    }

    __device__ Group operator[](int row) const {
      if (Format::fills_word) return {row ? second : first};
      return {first >> 16 * row & 0xffff, second >> 16 * row & 0xffff};
    }
  };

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
      const Groups own = all + i64(first_output + Rows::source_of(row)) * pitch;
#pragma unroll 1
      for (int group = first; group < last + in_run; group += in_run) {
        const Groups at = own + min(group, last);
        prefetch_line(at.scales);
        if constexpr (Groups::zero_points_exist) prefetch_line(at.zero_points);
      }
    }
  }

  Groups rows[2];
  Group next[loads][2];
  Both held[loads], now;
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
      rows[i] = all + i64(source) * pitch;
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
      held[i] = Both::of(Format::template prepared<In>(next[i][0]),
                         Format::template prepared<In>(next[i][1]));
      if constexpr (has_quick) excess |= Format::Quick::excess(held[i].first);
    }
    if constexpr (has_quick) is_quick = __all_sync(~0u, !excess);
    if (groups > window) fetch(Format::groups_before(k) / window * window + window);
  }

  // Takes up the group of a pack, if it is a new one. Only a stage of several loads has its window
  // to itself.
  __device__ Both group_of(u32 k, int pack) {
    const int offset = pack * Format::in_pack;
    if (offset % group_size) return now;
    const Both own = held[offset / group_size / 4];
    const int lane = Format::groups_before(k + offset) % 4;
    now.first = __shfl_sync(~0u, own.first, lane, 4);
    if (Both::has_second) now.second = __shfl_sync(~0u, own.second, lane, 4);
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
  __device__ void take_up(Both (&own)[packs], Stage& w, u32 k, int first) {
    if (const int end = first + packs; end % 2 == 0 && end < across) load(w, end);
#pragma unroll
    for (int i = 0; i < packs; ++i) own[i] = group_of(k, first + i);
  }

  // Does all of that, from pack `first` on. A pack is two slices of 16 values of k.
  template <int slices>
  __device__ void decode(u32 (&a)[slices][4], Stage& w, u32 k, int first) {
    if (first == 0) open(w, k);
    Both own[slices / 2];
    take_up(own, w, k, first);
    if constexpr (has_quick) {
      if (is_quick) return decode_words<true>(a, own, first);
    }
    decode_words<false>(a, own, first);
  }

  template <bool quick, int slices>
  __device__ void decode_words(u32 (&a)[slices][4], const Both* own, int first) const {
#pragma unroll
    for (int i = 0; i < 4 * slices; ++i) {
      const int pack = first + i / 8, row = i % 2;
      const u32 word = words[pack / 2 % 2][pack % 2 * 2 + row];
      const Both both = own[i / 8];
      if constexpr (quick) {
        a[i / 4][i % 4] = typename Format::Quick(both.first).pair(word, i % 8 / 2, row);
      } else {
        a[i / 4][i % 4] = Decoder(both[row]).pair(word, i % 8 / 2);
      }
    }
  }
};
