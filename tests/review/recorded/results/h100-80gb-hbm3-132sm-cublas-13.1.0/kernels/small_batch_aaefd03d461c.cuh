// The instructions that the kernels are made of. No header is needed, so NVRTC compiles them fast.

using u16 = unsigned short;
using u32 = unsigned int;
using i64 = long long;

// Eight 16-bit numbers: one 16-byte load.
struct alignas(16) Pack {
  u32 pair[4];
};

struct Fp16 {
  using Stored = u16;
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
  static __device__ float widen(u16 bits) { return __uint_as_float(u32(bits) << 16); }
  static __device__ u16 narrow(float value) {
    u16 bits = 0;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#endif
    return bits;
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

// For activations, which other warps will want too.
__device__ inline Pack load_cached(const u16* at) {
  Pack p;
  asm volatile("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(p.pair[0]), "=r"(p.pair[1]), "=r"(p.pair[2]), "=r"(p.pair[3])
               : "l"(at));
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

// The blocks of a cluster run together, and can send numbers to each other's shared memory. An
// inbox counts the bytes that arrive, which is cheaper than a fence and a barrier of the cluster.
#if __CUDA_ARCH__ >= 900
#define GEMM_TUNED_CLUSTER(blocks) __cluster_dims__(blocks, 1, 1)

struct Inbox {
  unsigned long long barrier;

  static __device__ u32 address(const void* shared) { return __cvta_generic_to_shared(shared); }

  // Every thread calls this once, as early as it can.
  __device__ void open() {
    if (threadIdx.x == 0) {
      asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(address(this)) : "memory");
      asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    asm volatile("barrier.cluster.arrive.relaxed;");
  }

  // Every thread calls this after a barrier of its block. It returns when all inboxes are open.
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
  __device__ void await_bytes() {}
};
#endif

// y[n, m] = x[n, k] * transpose(W) for a few tokens, in little more time than it takes to read W.
//
// Weights go from memory straight into the 8-column operand of an MMA, and tokens into its 16-row
// operand. Each lane loads 8 consecutive k of both, which permutes k alike in both, so nothing is
// shuffled. Every sum has a fixed order, so equal inputs give equal bits.
//
// P has the problem's sizes and epilogue. If it is `ragged`, n is only the most tokens of a call.
// The rest are choices:
//   fold      how many of an MMA's 8 columns take parts of the same row of W. Folding trades tokens
//             for longer contiguous reads and for blocks of fewer rows, which fill more SMs.
//   tiles     MMA tiles a warp stacks along m. They share its loads of x.
//   warps_m   warps a block stacks along m
//   warps_k   warps of a block that split k
//   blocks_k  blocks of a cluster that split k
//   depth     steps of k that a warp has in flight
template <class P>
struct SmallBatch {
  using In = typename P::In;
  using Out = typename P::Out;
  using Stored = typename Out::Stored;

  static constexpr int tile_rows = 8 / P::fold, half_tokens = 8 / P::fold;
  static constexpr int token_tiles = (P::n + 2 * half_tokens - 1) / (2 * half_tokens);
  static constexpr int warp_rows = P::tiles * tile_rows, block_rows = P::warps_m * warp_rows;
  static constexpr int threads = 32 * P::warps_m * P::warps_k;
  static constexpr int warp_step = 32 * P::fold, block_step = warp_step * P::warps_k;
  static constexpr int steps = (P::k + block_step * P::blocks_k - 1) / (block_step * P::blocks_k);
  static constexpr bool k_is_whole = steps * block_step * P::blocks_k == P::k;
  static constexpr bool m_is_whole = P::m % block_rows == 0;

  using Sums = float[P::tiles][token_tiles][4];
  using Partials = float[P::warps_k][P::n][block_rows | 1];  // an odd pitch spreads over the banks

  struct Step {
    Pack w[P::tiles];
    Pack x[2 * token_tiles];
  };

  // The row of W, within its warp's, that a column of a tile holds.
  static __device__ int row_of(int tile, int column) {
    return P::out_in ? tile * tile_rows + column / P::fold : column / P::fold * P::tiles + tile;
  }

  // Where a lane reads next, and how much of the matrices lies from there on.
  struct Cursor {
    const u16 *w, *x;
    int rows, tokens, ks;

    __device__ Cursor after(int count) const {
      const int k = count * block_step;
      return {w + k * (P::out_in ? 1 : P::lda), x + k, rows, tokens, ks - k};
    }
  };

  // Eight elements of a row that has `left` more, and zeros past its end.
  template <bool once, i64 ld>
  static __device__ Pack load_along_k(const u16* at, int left) {
    if (ld % 8 == 0 && (k_is_whole || left >= 8)) return once ? load_once(at) : load_cached(at);
    Pack pack = {};
    if (ld % 8 != 0 || P::k % 8 != 0) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (i < left) pack.pair[i / 2] |= u32(at[i]) << i % 2 * 16;
      }
    }
    return pack;
  }

  // Where W is [in, out], a lane reads one run of `tiles` outputs for each of its 8 k.
  static __device__ void load_along_m(Pack (&w)[P::tiles], const Cursor& at) {
    constexpr int widest = P::tiles & -P::tiles;
    constexpr bool wide = P::m % P::tiles == 0 && P::lda % widest == 0;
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

  static __device__ void load(Step& step, const Cursor& at) {
    if constexpr (P::out_in) {
#pragma unroll
      for (int tile = 0; tile < P::tiles; ++tile) {
        const int row = tile * tile_rows;
        const bool exists = m_is_whole || row < at.rows;
        step.w[tile] = exists ? load_along_k<true, P::lda>(at.w + row * P::lda, at.ks) : Pack{};
      }
    } else {
      load_along_m(step.w, at);
    }
#pragma unroll
    for (int half = 0; half < 2 * token_tiles; ++half) {
      const int token = half * half_tokens;
      const bool always = !P::ragged && token + half_tokens <= P::n;
      const bool exists = always || (token < P::n && token < at.tokens);
      step.x[half] = exists ? load_along_k<false, P::ldb>(at.x + token * P::ldb, at.ks) : Pack{};
    }
  }

  static __device__ void multiply(Sums& sums, const Step& step) {
#pragma unroll
    for (int i = 0; i < 2 * P::tiles * token_tiles; ++i) {
      const int tile = i % P::tiles, t = i / P::tiles % token_tiles;
      const int p = i / (P::tiles * token_tiles) * 2;
      const u32 *low = step.x[2 * t].pair, *high = step.x[2 * t + 1].pair, *w = step.w[tile].pair;
      In::mma(sums[tile][t], low[p], high[p], low[p + 1], high[p + 1], w[p], w[p + 1]);
    }
  }

  // A lane holds MMA rows `lane / 4` and 8 more, at columns `lane % 4 * 2` and the next. Folded,
  // only entries whose row and column took the same part of k count, and those are added up.
  static __device__ void share(const Sums& sums, float (&partial)[P::n][block_rows | 1], int row0) {
    const int lane = threadIdx.x % 32, mma_row = lane / 4, column = lane % 4 * 2;
#pragma unroll
    for (int i = 0; i < 2 * P::tiles * token_tiles; ++i) {
      const int tile = i % P::tiles, half = i / P::tiles;
      if (half * half_tokens >= P::n) continue;
      const float even = sums[tile][half / 2][half % 2 * 2];
      const float odd = sums[tile][half / 2][half % 2 * 2 + 1];
      float sum = P::fold > 1 && mma_row % 2 ? odd : even;
#pragma unroll
      for (int part = 1; part < P::fold; part *= 2) {
        sum += __shfl_xor_sync(~0u, sum, 4 * part + part / 2);
      }
      const int token = half * half_tokens + mma_row / P::fold;
      if (token < P::n && mma_row % P::fold == 0 && column % P::fold == 0) {
        partial[token][row0 + row_of(tile, column)] = sum;
        if (P::fold == 1) partial[token][row0 + row_of(tile, column + 1)] = odd;
      }
    }
  }

  // What is added to an output's product. The addend is y itself, or a residual that lies as y
  // does.
  static __device__ float shift_of(const Stored* addend, const Stored* bias, int token, int row,
                                   float beta) {
    const float shift = P::bias ? Out::widen(bias[row]) : 0;
    return P::accumulate ? shift + beta * Out::widen(addend[token * P::ldc + row]) : shift;
  }

  static __device__ float activate(float x) {
    if (P::gelu) return 0.5f * x * (1 + tanhf(0.7978845608f * (x + 0.044715f * x * x * x)));
    return P::relu && x < 0 ? 0 : x;
  }

  static __device__ void run(const u16* w, const u16* x, Stored* y, float alpha, float beta,
                             const Stored* addend, const Stored* bias, int tokens) {
    if (!P::ragged) tokens = P::n;
    const int lane = threadIdx.x % 32, column = lane / 4, warp = threadIdx.x / 32;
    const int warp_k = warp % P::warps_k, warp_row = warp / P::warps_k * warp_rows;
    const int rank = blockIdx.x % P::blocks_k, block_row = blockIdx.x / P::blocks_k * block_rows;
    const int row = block_row + warp_row + row_of(0, column), token = column / P::fold;
    const int k =
        rank * steps * block_step + warp_k * warp_step + column % P::fold * 32 + lane % 4 * 8;
    Cursor at{w + (P::out_in ? row * P::lda + k : k * P::lda + row), x + token * P::ldb + k,
              P::m - row, tokens - token, P::k - k};

    Step ring[P::depth];
#pragma unroll
    for (int i = 0; i < P::depth; ++i) load(ring[i], at.after(i));

    // In a cluster, each block finishes an equal share of the outputs.
    constexpr int outputs = P::n * block_rows, each = (outputs + P::blocks_k - 1) / P::blocks_k;
    const int mine = max(0, min(each, outputs - rank * each));
    __shared__ Inbox inbox;
    __shared__ float received[P::blocks_k][P::blocks_k > 1 ? each : 1];
    if constexpr (P::blocks_k > 1) inbox.open();

    // A thread finishes one output on each lap. What is added to them is fetched now, so that the
    // wait for it passes while the first weights are on their way.
    constexpr int laps = (each + threads - 1) / threads;
    constexpr bool shifted = P::accumulate || P::bias;
    float shifts[laps] = {};
    const auto exists = [&](int i) {
      return block_row + i % block_rows < P::m && (!P::ragged || i / block_rows < tokens);
    };
    if constexpr (shifted) {
#pragma unroll
      for (int lap = 0; lap < laps; ++lap) {
        const int j = lap * threads + threadIdx.x, i = rank * each + j;
        if (j >= mine || !exists(i)) continue;
        shifts[lap] = shift_of(addend, bias, i / block_rows, block_row + i % block_rows, beta);
      }
    }
    const auto store = [&](int lap, int i, float sum) {
      if (!exists(i)) return;
      const float value = shifted ? alpha * sum + shifts[lap] : alpha * sum;
      y[i / block_rows * P::ldc + block_row + i % block_rows] = Out::narrow(activate(value));
    };

    // Each slot of the ring is refilled as soon as it is used. The last laps refill fewer.
    Sums sums = {};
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

    __shared__ Partials partials;
    share(sums, partials[warp_k], warp_row);
    __syncthreads();

    if constexpr (P::blocks_k > 1) inbox.expect(P::blocks_k * mine * sizeof(float));
#pragma unroll
    for (int first = 0; first < outputs; first += threads) {
      const int i = first + threadIdx.x;
      if (i >= outputs) break;
      float sum = 0;
#pragma unroll
      for (int part = 0; part < P::warps_k; ++part) {
        sum += partials[part][i / block_rows][i % block_rows];
      }
      if constexpr (P::blocks_k > 1) {
        inbox.send(i / each, &received[rank][i % each], sum);
      } else {
        store(first / threads, i, sum);
      }
    }
    if constexpr (P::blocks_k > 1) {
      inbox.await_bytes();
#pragma unroll
      for (int first = 0; first < each; first += threads) {
        const int j = first + threadIdx.x, i = rank * each + j;
        if (j >= mine) break;
        float sum = 0;
#pragma unroll
        for (int part = 0; part < P::blocks_k; ++part) sum += received[part][j];
        store(first / threads, i, sum);
      }
    }
  }
};
