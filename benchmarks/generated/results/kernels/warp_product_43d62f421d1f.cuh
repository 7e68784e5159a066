// One warp's part of a product at few tokens, straight from memory through its registers.
//
// Weights go into the 8-column operand of an MMA, and tokens into its 16-row operand. Each lane
// loads the same consecutive k of both, 16 bytes of W, which permutes k alike in both, so nothing
// is shuffled.
//
//   In a tile with no fold, lane 4g + t loads pack t of row g of W, and the same k of tokens g and
//   g + 8. It ends with the sums of those tokens for rows 2t and 2t + 1.
//
// Bytes are widened without loss, and their scales multiply the sums. P is as small_batch.cuh
// says.
template <class P>
struct WarpProduct {
  using In = typename P::In;
  using Weights = typename P::Weights;
  using Tokens = typename P::Tokens;
  using W = typename Weights::Stored;
  using X = typename Tokens::Stored;
  using Groups = typename Weights::Groups;

  static constexpr int lane_step = Weights::in_pack, x_packs = lane_step / Tokens::in_pack;
  static constexpr int in_stored = lane_step * sizeof(W) / sizeof(Pack);
  static constexpr i64 w_pitch = P::lda / in_stored;
  static constexpr int tile_rows = 8 / P::fold, half_tokens = 8 / P::fold;
  static constexpr int token_tiles = (P::n + 2 * half_tokens - 1) / (2 * half_tokens);
  static constexpr int warp_rows = P::tiles * tile_rows, block_rows = P::warps_m * warp_rows;
  static constexpr int warp_step = 4 * lane_step * P::fold, block_step = warp_step * P::warps_k;
  static constexpr int steps = (P::k + block_step * P::blocks_k - 1) / (block_step * P::blocks_k);
  static constexpr bool k_is_whole = steps * block_step * P::blocks_k == P::k;
  static constexpr bool m_is_whole = P::m % block_rows == 0;

  // With a gate, a block's rows are runs of gate rows and of their up rows, in turn.
  static constexpr bool gated = P::Activation::gated;
  static constexpr int halves = 1 + gated, run_rows = P::out_in ? 1 : P::tiles;
  static constexpr int all_outputs = P::m / halves, block_outputs = block_rows / halves;

  // A lane's sums belong to two rows of each tile, or to one. Often those all share a scale.
  static constexpr bool by_block = Weights::scale_depth > 0;
  static constexpr bool tiles_alike =
      Weights::scale_rows % (warp_rows / halves) == 0 &&
      (!gated || (all_outputs % Weights::scale_rows == 0 && P::fold < 8));
  static constexpr int scaled_tiles = tiles_alike ? 1 : P::tiles;
  static constexpr int scaled_columns = P::fold == 1 && (gated || Weights::scale_rows % 2) ? 2 : 1;

  // Decoding is most of a 4-bit kernel's work. With two tiles as the 16-row operand, it has half as
  // many MMAs at few tokens, and x needs no moving between registers.
  static constexpr bool flipped = Weights::grouped;

  static_assert(Weights::scale_depth % (4 * lane_step) == 0, "an MMA stays within a scale's k");
  static_assert(P::out_in || !Weights::scaled, "quantised weights are [out, in]");
  static_assert(8 % P::fold == 0, "an MMA has 8 columns");
  static_assert(P::depth <= steps, "the ring must not load past the block's part of k");
  static_assert(warp_rows % (halves * run_rows) == 0, "a warp has each gate row's up row");
  static_assert(!flipped || P::tiles % 2 == 0, "two tiles make an operand");

  using Sums = float[P::tiles][token_tiles][4];
  using Partial = float[P::n][block_rows | 1];  // an odd pitch spreads over the banks

  struct Scales {
    float w[scaled_tiles][scaled_columns], x[2 * token_tiles];
  };

  struct Step {
    Pack w[P::tiles];
    Pack x[2 * token_tiles][x_packs];
    Scales scales;  // where they change along k
    Group groups[P::tiles];
  };

  // The row of W, within its warp's, that a column of a tile holds.
  static __device__ int row_of(int tile, int column) {
    return P::out_in ? tile * tile_rows + column / P::fold : column / P::fold * P::tiles + tile;
  }

  // The output that such a row adds up, and where in W it lies.
  static __device__ int output_of(int row) {
    return gated ? row / (2 * run_rows) * run_rows + row % run_rows : row;
  }
  static __device__ int source_of(int row) {
    return output_of(row) + gated * (row / run_rows % 2) * all_outputs;
  }
  static __device__ int row_for(int output, int half) {
    return gated ? (output / run_rows * 2 + half) * run_rows + output % run_rows : output;
  }

  static __device__ Groups groups_at(Groups first, i64 row, int k) {
    if constexpr (Weights::grouped) {
      return first + (row * Weights::pitch_of(P::k) + Weights::groups_before(k));
    } else {
      return {};
    }
  }

  // Where each of a lane's tokens starts in an x that is gathered.
  struct Starts {
    u32 of[2 * token_tiles];
  };

  // Where a lane reads next, and how much of the matrices lies from there on.
  struct Cursor {
    const W* w;
    const X* x;
    Groups groups;
    int rows, tokens, ks;
    Starts starts;

    __device__ Cursor after(int count) const {
      const int k = count * block_step;
      return {w + (P::out_in ? k / in_stored : k * P::lda),
              x + k,
              groups_at(groups, 0, k),
              rows,
              tokens,
              ks - k,
              starts};
    }
  };

  // The scales of a lane's sums. One that does not exist is replaced by the last that does.
  struct ScaleSource {
    const typename Groups::Scale* w;
    const float* x;
    int warp_row, tokens;

    __device__ void load_w(Scales& to, const Cursor& at) const {
#pragma unroll
      for (int i = 0; i < scaled_tiles * scaled_columns; ++i) {
        const int tile = i / scaled_columns, column = i % scaled_columns;
        const int row = min(warp_row + row_of(tile, threadIdx.x % 4 * 2 + column), P::m - 1);
        to.w[tile][column] = w[Weights::scale_index(source_of(row), k_of(at), P::k)];
      }
    }

    __device__ void load_x(Scales& to, const Cursor& at) const {
#pragma unroll
      for (int half = 0; half < 2 * token_tiles * Tokens::scaled; ++half) {
        const int token = min(half * half_tokens + tokens - at.tokens, tokens - 1);
        to.x[half] = x[Tokens::scale_index(token, k_of(at), P::k)];
      }
    }

    static __device__ int k_of(const Cursor& at) {
      return P::k - (k_is_whole ? at.ks : max(at.ks, 1));
    }
  };

  static __device__ float scale_of(const Scales& scales, int tile, int t, int sum) {
    const float w =
        scales.w[tile % scaled_tiles][sum % scaled_columns] * Weights::template unit<In>;
    return Tokens::scaled ? w * scales.x[2 * t + sum / 2] : w;
  }

  // A pack of a row that has `left` more elements, and zeros past its end.
  template <bool once, i64 ld, class T>
  static __device__ Pack load_along_k(const T* at, int left) {
    constexpr int count = sizeof(Pack) / sizeof(T), in_word = count / 4;
    if (ld % count == 0 && (k_is_whole || left >= count)) {
      const u16* bits = reinterpret_cast<const u16*>(at);
      if constexpr (P::overlap) return once ? load_early(bits) : load_ordered(bits);
      return once ? load_once(bits) : load_cached(bits);
    }
    Pack pack = {};
    if (ld % count != 0 || P::k % count != 0) {
#pragma unroll
      for (int i = 0; i < count; ++i) {
        if (i < left) pack.pair[i / in_word] |= u32(at[i]) << i % in_word * (32 / in_word);
      }
    }
    return pack;
  }

  // Where W is [in, out], a lane reads one run of `tiles` outputs for each of its 8 k.
  static __device__ void load_along_m(Pack (&w)[P::tiles], const Cursor& at) {
    constexpr int widest = P::tiles & -P::tiles;
    constexpr bool wide = all_outputs % P::tiles == 0 && P::lda % widest == 0;
    struct alignas(wide ? 2 * widest : 2) Run {
      u16 value[P::tiles];
    } runs[8] = {};
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (!k_is_whole && i >= at.ks) continue;
      const u16* line = at.w + i * P::lda;
      if (wide) {
        if (m_is_whole || at.rows > 0) runs[i] = *reinterpret_cast<const Run*>(line);
      } else {
#pragma unroll
        for (int j = 0; j < P::tiles; ++j) runs[i].value[j] = j < at.rows ? line[j] : 0;
      }
    }
#pragma unroll
    for (int i = 0; i < 4 * P::tiles; ++i) {
      const int tile = i / 4, pair = i % 4;
      w[tile].pair[pair] = runs[2 * pair].value[tile] | u32(runs[2 * pair + 1].value[tile]) << 16;
    }
  }

  static __device__ void load_w(Step& step, const Cursor& at, const ScaleSource& scales) {
    if constexpr (P::out_in) {
#pragma unroll
      for (int tile = 0; tile < P::tiles; ++tile) {
        const int row = tile * tile_rows;
        const bool exists = m_is_whole || output_of(row) < at.rows;
        const W* start = at.w + source_of(row) * w_pitch;
        step.w[tile] = exists ? load_along_k<true, w_pitch>(start, at.ks) : Pack{};
        if constexpr (Weights::grouped) {
          const bool inside = exists && (k_is_whole || at.ks > 0);
          step.groups[tile] = inside ? groups_at(at.groups, source_of(row), 0).load() : Group{};
        }
      }
    } else {
      load_along_m(step.w, at);
    }
    if constexpr (by_block) scales.load_w(step.scales, at);
  }

  static __device__ void load_x(Step& step, const Cursor& at, const ScaleSource& scales) {
#pragma unroll
    for (int half = 0; half < 2 * token_tiles; ++half) {
      const int token = half * half_tokens;
      const bool always = !P::ragged && token + half_tokens <= P::n;
      const bool exists = always || (token < P::n && token < at.tokens);
#pragma unroll
      for (int k = 0; k < lane_step; k += Tokens::in_pack) {
        const X* start = at.x + (Tokens::gathered ? at.starts.of[half] : token * P::ldb) + k;
        Pack& pack = step.x[half][k / Tokens::in_pack];
        pack = exists ? load_along_k<false, P::ldb>(start, at.ks - k) : Pack{};
      }
    }
    if constexpr (by_block) scales.load_x(step.scales, at);
  }

  static __device__ u32 weights(const Step& step, int tile, int pair) {
    if constexpr (Weights::grouped) {
      const typename Weights::template Decoder<In> decoder(
          Weights::template prepared<In>(step.groups[tile]));
      return decoder.pair(step.w[tile].pair[pair % 4], pair / 4);
    } else {
      return Weights::template pair<In>(step.w + tile, pair);
    }
  }

  static __device__ void multiply(Sums& sums, const Step& step) {
    Sums unscaled = {};
#pragma unroll
    for (int i = 0; i < lane_step / 4 * P::tiles * token_tiles; ++i) {
      const int tile = i % P::tiles, t = i / P::tiles % token_tiles;
      const int p = i / (P::tiles * token_tiles) * 2;
      const auto x = [&](int half, int j) {
        return Tokens::template pair<In>(step.x[2 * t + half], p + j);
      };
      const auto w = [&](int of, int j) { return weights(step, of, p + j); };
      float (&c)[4] = (by_block ? unscaled : sums)[tile][t];
      if (const int first = tile / 2 * 2, half = tile % 2; !flipped) {
        In::mma(c, x(0, 0), x(1, 0), x(0, 1), x(1, 1), w(tile, 0), w(tile, 1));
      } else if ((2 * t + half) * half_tokens < P::n) {
        In::mma(c, w(first, 0), w(first + 1, 0), w(first, 1), w(first + 1, 1), x(half, 0),
                x(half, 1));
      }
    }
    if constexpr (by_block) add_scaled(sums, unscaled, step.scales);
  }

  static __device__ void add_scaled(Sums& sums, const Sums& unscaled, const Scales& scales) {
#pragma unroll
    for (int i = 0; i < 4 * P::tiles * token_tiles; ++i) {
      const int tile = i / (4 * token_tiles), t = i / 4 % token_tiles, sum = i % 4;
      sums[tile][t][sum] += unscaled[tile][t][sum] * scale_of(scales, tile, t, sum);
    }
  }

  // A lane holds MMA rows `lane / 4` and 8 more, at columns `lane % 4 * 2` and the next. Folded,
  // only entries whose row and column took the same part of k count, and those are added up.
  static __device__ void share(const Sums& sums, Partial& partial, int row0) {
    const int lane = threadIdx.x % 32, mma_row = lane / 4, column = lane % 4 * 2;
#pragma unroll
    for (int i = 0; i < 2 * P::tiles * token_tiles; ++i) {
      const int tile = i % P::tiles, half = i / P::tiles;
      if (half * half_tokens >= P::n) continue;
      const float* two = flipped ? sums[tile / 2 * 2 + half % 2][half / 2] + tile % 2 * 2
                                 : sums[tile][half / 2] + half % 2 * 2;
      const float even = two[0], odd = two[1];
      float sum = P::fold > 1 && mma_row % 2 ? odd : even;
#pragma unroll
      for (int part = 1; part < P::fold; part *= 2) {
        sum += __shfl_xor_sync(~0u, sum, 4 * part + part / 2);
      }
      const auto keep = [&](int at, float value) {
        const int token = half * half_tokens + (flipped ? at : mma_row) / P::fold;
        if (token < P::n) partial[token][row0 + row_of(tile, flipped ? mma_row : at)] = value;
      };
      if (mma_row % P::fold == 0 && column % P::fold == 0) keep(column, sum);
      if (P::fold == 1) keep(column + 1, odd);
    }
  }

  Cursor at;
  ScaleSource scales;
  Step ring[P::depth];
  Scales by_row;
  float row_scales[Weights::has_row_scale ? P::tiles : 1];

  // For the rows from `warp_row` on, and that part of a step, of that part of k.
  __device__ WarpProduct(const W* w, const X* x, Groups groups, const float* x_scales, int tokens,
                         int warp_row, int warp_k, int rank, const int* sources = nullptr)
      : scales{groups.scales, x_scales, warp_row, tokens} {
    const int lane = threadIdx.x % 32, column = lane / 4;
    const int row = warp_row + row_of(0, column), token = column / P::fold;
    const int k = rank * steps * block_step + warp_k * warp_step +
                  column % P::fold * 4 * lane_step + lane % 4 * lane_step;
    at.w = w + (P::out_in ? source_of(row) * w_pitch + k / in_stored : k * P::lda + source_of(row));
#pragma unroll
    for (int half = 0; half < 2 * token_tiles * Tokens::gathered; ++half) {
      at.starts.of[half] = sources[min(token + half * half_tokens, tokens - 1)] * u32(P::ldb);
    }
    at.x = x + (Tokens::gathered ? 0 : token * P::ldb) + k,
    at.groups = groups_at(groups, source_of(row), k);
    at.rows = all_outputs - output_of(row), at.tokens = tokens - token, at.ks = P::k - k;
    if constexpr (Weights::has_row_scale) {
#pragma unroll
      for (int tile = 0; tile < P::tiles; ++tile) {
        const int own = row + tile * tile_rows, exists = output_of(own) < all_outputs;
        row_scales[tile] = Weights::row_scale(groups_at(groups, exists * source_of(own), 0), P::k);
      }
    }
  }

  // A flipped MMA leaves a lane the sums of the very rows that it loads.
  __device__ void scale_rows(Sums& sums) const {
#pragma unroll
    for (int i = 0; i < 4 * P::tiles * token_tiles; ++i) {
      const int tile = i / (4 * token_tiles), sum = i % 4;
      sums[tile][i / 4 % token_tiles][sum] *= row_scales[tile / 2 * 2 + sum / 2];
    }
  }

  // Fills the ring. Where kernels overlap, it leaves x for later.
  __device__ void start() {
#pragma unroll
    for (int i = 0; i < P::depth; ++i) {
      load_w(ring[i], at.after(i), scales);
      if (!P::overlap) load_x(ring[i], at.after(i), scales);
    }
    if constexpr (Weights::scaled && !by_block) scales.load_w(by_row, at);
  }

  __device__ void await_tokens() {
    if constexpr (P::overlap) {
      await_previous_kernel();
#pragma unroll
      for (int i = 0; i < P::depth; ++i) load_x(ring[i], at.after(i), scales);
    }
    if constexpr (!by_block) scales.load_x(by_row, at);
  }

  // Each slot of the ring is refilled as soon as it is used. The last laps refill fewer.
  __device__ void finish(Partial& partial, int row0) {
    Sums sums = {};
    const auto load = [&](Step& step, const Cursor& from) {
      load_w(step, from, scales), load_x(step, from, scales);
    };
    constexpr int full_laps = steps / P::depth - 1, rest = steps % P::depth;
#pragma unroll 1
    for (int lap = 0; lap < full_laps; ++lap) {
      at = at.after(P::depth);
#pragma unroll
      for (int i = 0; i < P::depth; ++i) multiply(sums, ring[i]), load(ring[i], at.after(i));
    }
#pragma unroll
    for (int i = 0; i < P::depth + rest; ++i) {
      multiply(sums, ring[i % P::depth]);
      if (i < rest) load(ring[i], at.after(P::depth + i));
    }
    if constexpr (Weights::has_row_scale) scale_rows(sums);
    Sums scaled = {};
    if constexpr (Weights::scaled && !by_block) add_scaled(scaled, sums, by_row);
    share(Weights::scaled && !by_block ? scaled : sums, partial, row0);
  }
};
