// The instructions that the kernels are made of. No header is needed, so NVRTC compiles them fast.

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using i64 = long long;
using u64 = unsigned long long;

// Eight 16-bit numbers: one 16-byte load.
struct alignas(16) Pack {
  u32 pair[4];
};

struct alignas(16) Quad {
  float value[4];
};

struct Fp16 {
  using Stored = u16;
  static constexpr bool is_bf16 = false;
  static __device__ float widen(u16 bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
  static __device__ u16 narrow(float value) {
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
  }
  // c[16, 8] += a[16, 16] * b[16, 8], each spread over a warp's registers.
  static __device__ void mma(float (&c)[4], u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
#else
    __trap();
#endif
  }
};

struct Bf16 {
  using Stored = u16;
  static constexpr bool is_bf16 = true;
  static __device__ float widen(u16 bits) { return __uint_as_float(u32(bits) << 16); }
  static __device__ u16 narrow(float value) {
#if __CUDA_ARCH__ >= 800
    u16 bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else  // to nearest, and ties to even
    const u32 bits = __float_as_uint(value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
  }
  static __device__ void mma(float (&c)[4], u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
#else
    __trap();
#endif
  }
};

struct Fp32 {
  using Stored = float;
  static __device__ float widen(float value) { return value; }
  static __device__ float narrow(float value) { return value; }
};

template <class T>
__device__ inline u32 times_pair(u32 pair, u32 factors) {
#if __CUDA_ARCH__ >= 900
  if constexpr (T::is_bf16) {
    asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(factors));
    return pair;
  }
#endif
  if constexpr (T::is_bf16) {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(factors), "r"(0x80008000));
  } else {
    asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(factors));
  }
  return pair;
}

// For activations, which other warps will want too.
__device__ inline Pack load_cached(const u16* at) {
  Pack p;
  asm volatile("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(p.pair[0]), "=r"(p.pair[1]), "=r"(p.pair[2]), "=r"(p.pair[3])
               : "l"(at));
  return p;
}

// The same where kernels overlap. A `.nc` load promises that nothing writes its address while the
// kernel lives, so it could be moved above the wait for the kernel that does.
__device__ inline Pack load_ordered(const u16* at) {
  Pack p;
  asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(p.pair[0]), "=r"(p.pair[1]), "=r"(p.pair[2]), "=r"(p.pair[3])
               : "l"(at)
               : "memory");
  return p;
}

// For weights, which are read once and must not push the activations out of L1.
__device__ inline Pack load_once(const u16* at) {
  Pack p;
  asm volatile("ld.global.nc.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(p.pair[0]), "=r"(p.pair[1]), "=r"(p.pair[2]), "=r"(p.pair[3])
               : "l"(at));
  return p;
}

// The compiler knows this to be the same for a whole warp.
__device__ inline int warp_index() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

// Where kernels overlap, only weights may be touched before this. The next kernel is let in after
// the wait, so that it never runs beside the previous one.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// The blocks of a cluster run together, and can send numbers to each other's shared memory. An
// inbox counts the bytes that arrive, which is cheaper than a fence and a barrier of the cluster.
#if __CUDA_ARCH__ >= 900
#define GEMM_TUNED_CLUSTER(blocks) __cluster_dims__(blocks, 1, 1)

struct Inbox {
  u64 barrier;

  static __device__ u32 address(const void* shared) { return __cvta_generic_to_shared(shared); }

  // Every thread calls this once, as early as it can.
  __device__ void open() {
    if (threadIdx.x == 0) {
      asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(address(this)) : "memory");
      asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    asm volatile("barrier.cluster.arrive.relaxed;");
  }

  // Thread 0 and every sender call this after a barrier of the block. All inboxes are then open.
  __device__ void expect(int bytes) {
    asm volatile("barrier.cluster.wait;" ::: "memory");
    if (threadIdx.x == 0) {
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address(this)),
                   "r"(bytes)
                   : "memory");
    }
  }

  // Writes to where `slot` lies in block `rank`.
  __device__ void send(int rank, float* slot, float value) {
    asm volatile(
        "{ .reg .u32 slot, inbox;"
        "mapa.shared::cluster.u32 slot, %0, %2;"
        "mapa.shared::cluster.u32 inbox, %1, %2;"
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [slot], %3, [inbox]; }" ::"r"(
            address(slot)),
        "r"(address(this)), "r"(rank), "r"(__float_as_uint(value))
        : "memory");
  }

  __device__ void send(int rank, Quad* slot, Quad four) {
    asm volatile(
        "{ .reg .u32 slot, inbox;"
        "mapa.shared::cluster.u32 slot, %0, %2;"
        "mapa.shared::cluster.u32 inbox, %1, %2;"
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32"
        " [slot], {%3, %4, %5, %6}, [inbox]; }" ::"r"(address(slot)),
        "r"(address(this)), "r"(rank), "f"(four.value[0]), "f"(four.value[1]), "f"(four.value[2]),
        "f"(four.value[3])
        : "memory");
  }

  __device__ void await_bytes() {
    for (u32 done = 0; !done;) {
      asm volatile(
          "{ .reg .pred done;"
          "mbarrier.try_wait.parity.acquire.cluster.shared.b64 done, [%1], 0;"
          "selp.u32 %0, 1, 0, done; }"
          : "=r"(done)
          : "r"(address(this))
          : "memory");
    }
  }
};
#else
#define GEMM_TUNED_CLUSTER(blocks)

// Kernels with clusters compile for older GPUs too, but are never chosen there.
struct Inbox {
  __device__ void open() { __trap(); }
  __device__ void expect(int) {}
  __device__ void send(int, float*, float) {}
  __device__ void send(int, Quad*, Quad) {}
  __device__ void await_bytes() {}
};
#endif

// What becomes of a sum once the bias and the residual have been added. A gate takes two.

struct Identity {
  static constexpr bool gated = false;
  static __device__ float of(float x) { return x; }
};

struct Relu {
  static constexpr bool gated = false;
  static __device__ float of(float x) { return x < 0 ? 0 : x; }
};

struct Gelu {
  static constexpr bool gated = false;
  static __device__ float of(float x) {
    return 0.5f * x * (1 + tanhf(0.7978845608f * (x + 0.044715f * x * x * x)));
  }
};

struct Swiglu {
  static constexpr bool gated = true;
  static __device__ float of(float gate, float up) {
    return __fdividef(gate, 1 + __expf(-gate)) * up;
  }
};

struct Geglu {
  static constexpr bool gated = true;
  static __device__ float of(float gate, float up) { return Gelu::of(gate) * up; }
};

struct ClampedSwiglu {
  static constexpr bool gated = true;
  static __device__ float of(float gate, float up) {
    gate = gate > 7 ? 7 : gate, up = up > 7 ? 7 : up < -7 ? -7 : up;
    return __fdividef(gate, 1 + __expf(-1.702f * gate)) * (up + 1);
  }
};

// How the numbers of W or of x are stored. A format has:
//   Stored       the type of a number's bits, or of two numbers'
//   in_pack      how many numbers a pack holds
//   pair<To>     numbers 2i and 2i + 1 of some packs, in a 16-bit type, unscaled and exact
//   scaled       whether fp32 scales multiply the sums. Each is then for `scale_rows` rows and for
//                `scale_depth` values of k, or with 0 for all of them.
//   scale_index  of a number's scale, in a matrix whose rows have `length` numbers
//   grouped      whether scales multiply the weights themselves; see four_bits.cuh
//   gathered     for x, whether a list says which of its rows each token is

// A scale's bits and a zero point, as loaded. They are decoded once the weights have come too.
struct Group {
  u32 scale, zero_point;
};

// Where a format's scales lie, and any zero points.
template <class Bits, bool has_zero_points = false>
struct ScalesAt {
  using Scale = Bits;
  const Scale* scales;
  const u8* zero_points;

  __device__ ScalesAt operator+(i64 count) const {
    return {scales + count, has_zero_points ? zero_points + count : nullptr};
  }
  __device__ Group load() const { return {*scales, has_zero_points ? *zero_points : 0u}; }
};

struct Dense {
  using Stored = u16;
  using Groups = ScalesAt<float>;
  static constexpr bool scaled = false, grouped = false, gathered = false;
  static constexpr int in_pack = 8, scale_rows = 1, scale_depth = 0;

  template <class To>
  static __device__ u32 pair(const Pack* packs, int i) {
    return packs[i / 4].pair[i % 4];
  }
  static __device__ u32 scale_index(u32, u32, u32) { return 0; }
};

struct Gathered : Dense {
  static constexpr bool gathered = true;
};

// One warp's part of a product at few tokens, straight from memory through its registers.
//
// Weights go into the 8-column operand of an MMA, and tokens into its 16-row operand. Each lane
// loads the same consecutive k of both, 16 bytes of W, which permutes k alike in both, so nothing
// is shuffled.
//
//   In a tile with no fold, lane 4g + t loads pack t of row g of W, and the same k of tokens g and
//   g + 8. It ends with the sums of those tokens for rows 2t and 2t + 1.
//
// FP8 numbers are widened without loss, and their scales multiply the sums. P is as small_batch.cuh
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
      return first + (row * Weights::groups_in(P::k) + Weights::groups_before(k));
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
    const float w = scales.w[tile % scaled_tiles][sum % scaled_columns];
    return Tokens::scaled ? w * scales.x[2 * t + sum / 2] : w;
  }

  // A pack of a row that has `left` more elements, and zeros past its end.
  template <bool once, i64 ld, class T>
  static __device__ Pack load_along_k(const T* at, int left) {
    constexpr int count = sizeof(Pack) / sizeof(T), in_word = count / 4;
    if (ld % count == 0 && (k_is_whole || left >= count)) {
      const u16* bits = reinterpret_cast<const u16*>(at);
      return once ? load_once(bits) : P::overlap ? load_ordered(bits) : load_cached(bits);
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
      const typename Weights::template Decoder<In> decoder(step.groups[tile]);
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
    Sums scaled = {};
    if constexpr (Weights::scaled && !by_block) add_scaled(scaled, sums, by_row);
    share(Weights::scaled && !by_block ? scaled : sums, partial, row0);
  }
};

// y[n, m] = x[n, k] * transpose(W) for a few tokens, in little more time than it takes to read W.
//
// Each warp multiplies its own part, as warp_product.cuh says, and their sums meet in shared
// memory. Every sum has a fixed order, so equal inputs give equal bits.
//
//              <------------ one step of a block ------------>
//              |  warp 0 of k  |  warp 1 of k  |     ...      |   then the next step, and the
//   warp 0 of m: `tiles` tiles of 8 / fold rows                   next block of the cluster
//   warp 1 of m: ...
//
// P has the problem's sizes, formats and epilogue. If it is `ragged`, n is only the most tokens of
// a call. The rest are choices:
//   fold      how many of an MMA's 8 columns take parts of the same row of W. Folding trades tokens
//             for longer contiguous reads and for blocks of fewer rows, which fill more SMs.
//   tiles     MMA tiles a warp stacks along m. They share its loads of x.
//   warps_m   warps a block stacks along m
//   warps_k   warps of a block that split k
//   blocks_k  blocks of a cluster that split k
//   depth     steps of k that a warp has in flight
template <class P>
struct SmallBatch {
  using Warp = WarpProduct<P>;
  using Groups = typename P::Weights::Groups;
  using Out = typename P::Out;
  using Stored = typename Out::Stored;

  static constexpr bool gated = Warp::gated;
  static constexpr int threads = 32 * P::warps_m * P::warps_k, halves = Warp::halves;
  static constexpr int all_outputs = Warp::all_outputs, block_outputs = Warp::block_outputs;

  static_assert(threads <= 1024 && P::blocks_k <= 8, "the limits of a block and a cluster");
  static_assert(!(gated && P::accumulate), "nothing of y's shape can be added before a gate");

  // What is added to an output's product. The addend is y itself, or a residual that lies as y
  // does.
  static __device__ float shift_of(const Stored* addend, const Stored* bias, int token, int row,
                                   int half, float beta) {
    const float shift = P::bias ? Out::widen(bias[half * all_outputs + row]) : 0;
    return P::accumulate ? shift + beta * Out::widen(addend[token * P::ldc + row]) : shift;
  }

  static __device__ void run(const typename Warp::W* w, const typename Warp::X* x, Stored* y,
                             float alpha, float beta, const Stored* addend, const Stored* bias,
                             int tokens, const typename Groups::Scale* w_scales = nullptr,
                             const float* x_scales = nullptr, const u8* zero_points = nullptr,
                             u32 block = blockIdx.x, const int* sources = nullptr) {
    if (!P::ragged) tokens = P::n;
    const int warp = threadIdx.x / 32, warp_k = warp % P::warps_k;
    const int warp_row = warp / P::warps_k * Warp::warp_rows;
    const int rank = block % P::blocks_k, block_row = block / P::blocks_k * Warp::block_rows;
    Warp product(w, x, {w_scales, zero_points}, x_scales, tokens, block_row + warp_row, warp_k,
                 rank, sources);
    product.start();

    // In a cluster, each block finishes an equal share of the outputs.
    constexpr int outputs = P::n * block_outputs, each = (outputs + P::blocks_k - 1) / P::blocks_k;
    const int mine = max(0, min(each, outputs - rank * each)), first_output = block_row / halves;
    __shared__ Inbox inbox;
    __shared__ float received[P::blocks_k][halves][P::blocks_k > 1 ? each : 1];
    if constexpr (P::blocks_k > 1) inbox.open();

    product.await_tokens();

    // A thread finishes one output on each lap. What is added to them is fetched now, so that the
    // wait for it passes while the first weights are on their way.
    constexpr int laps = (each + threads - 1) / threads;
    constexpr bool shifted = P::accumulate || P::bias;
    float shifts[laps][halves] = {};
    const auto place = [&](int i) { return first_output + i % block_outputs; };
    const auto exists = [&](int i) {
      return place(i) < all_outputs && (!P::ragged || i / block_outputs < tokens);
    };
    if constexpr (shifted) {
#pragma unroll
      for (int lap = 0; lap < laps; ++lap) {
        const int j = lap * threads + threadIdx.x, i = rank * each + j;
        if (j >= mine || !exists(i)) continue;
#pragma unroll
        for (int half = 0; half < halves; ++half) {
          shifts[lap][half] = shift_of(addend, bias, i / block_outputs, place(i), half, beta);
        }
      }
    }
    const auto store = [&](int lap, int i, const float (&sum)[halves]) {
      if (!exists(i)) return;
      const auto value = [&](int half) {
        return shifted ? alpha * sum[half] + shifts[lap][half] : alpha * sum[half];
      };
      Stored& to = y[i / block_outputs * P::ldc + place(i)];
      if constexpr (gated) {
        to = Out::narrow(P::Activation::of(value(0), value(1)));
      } else {
        to = Out::narrow(P::Activation::of(value(0)));
      }
    };

    __shared__ typename Warp::Partial partials[P::warps_k];
    product.finish(partials[warp_k], warp_row);
    __syncthreads();

    if constexpr (P::blocks_k > 1) inbox.expect(P::blocks_k * mine * halves * sizeof(float));
#pragma unroll
    for (int first = 0; first < outputs; first += threads) {
      const int i = first + threadIdx.x;
      if (i >= outputs) break;
      float sum[halves] = {};
#pragma unroll
      for (int half = 0; half < halves; ++half) {
#pragma unroll
        for (int part = 0; part < P::warps_k; ++part) {
          sum[half] += partials[part][i / block_outputs][Warp::row_for(i % block_outputs, half)];
        }
        if constexpr (P::blocks_k > 1) {
          inbox.send(i / each, &received[rank][half][i % each], sum[half]);
        }
      }
      if constexpr (P::blocks_k == 1) store(first / threads, i, sum);
    }
    if constexpr (P::blocks_k > 1) {
      inbox.await_bytes();
#pragma unroll
      for (int first = 0; first < each; first += threads) {
        const int j = first + threadIdx.x, i = rank * each + j;
        if (j >= mine) break;
        float sum[halves] = {};
#pragma unroll
        for (int part = 0; part < P::blocks_k * halves; ++part) {
          sum[part % halves] += received[part / halves][part % halves][j];
        }
        store(first / threads, i, sum);
      }
    }
  }
};
