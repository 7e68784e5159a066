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

// The instructions for FP8.

// Each nibble of the selector picks a byte of the word, or with 8 added, that byte's sign.
__device__ inline u32 pick_bytes(u32 word, u32 selector) {
  asm("prmt.b32 %0, %0, 0, %1;" : "+r"(word) : "r"(selector));
  return word;
}

// To nearest, and at most 448. It needs sm_89.
__device__ inline u32 to_fp8_pair(float low, float high) {
  u16 bits;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(high), "f"(low));
  return bits;
}
// The end of the instructions for FP8.

// e4m3, with a scale for so many rows and values of k. Scales lie row by row, or with a `pitch`
// block by block, that far apart.
template <int rows, int depth, int pitch = 0>
struct Fp8 {
  using Stored = u8;
  using Groups = ScalesAt<float>;
  static constexpr bool scaled = true, grouped = false, gathered = false;
  static constexpr int in_pack = 16, scale_rows = rows, scale_depth = depth;

  // The lower or the upper two numbers of a word. It needs no FP8 hardware: each is moved to the
  // foot of the wider exponent, and a product makes up for the bias, subnormals included.
  //
  //   s eeee mmm  ->  s 0000eeee mmm0000  times 2^120 in bf16, where a NaN becomes 480
  //                   s 0eeee mmm0000000  times 2^8 in fp16
  template <class To>
  static __device__ u32 widen(u32 word, int upper) {
#if __CUDA_ARCH__ >= 900
    if constexpr (!To::is_bf16) {
      asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(word) : "h"(u16(word >> 16 * upper)));
      return word;
    }
#endif
    const u32 spread = pick_bytes(word, upper ? 0xb3a2 : 0x9180);
    if constexpr (To::is_bf16) {
      return times_pair<To>(spread << 4 & 0x87f087f0, 0x7b807b80);
    } else {
      const u32 bits = spread << 7 & 0xbf80bf80, nan = (bits + 0x00800080) & 0x40004000;
      return times_pair<To>(bits | nan, 0x5c005c00);
    }
  }

  template <class To>
  static __device__ u32 pair(const Pack* packs, int i) {
    return widen<To>(packs[i / 8].pair[i / 2 % 4], i % 2);
  }

  static __device__ u32 scale_index(u32 row, u32 k, u32 length) {
    if constexpr (depth == 0) {
      return row / rows;
    } else {
      return pitch ? k / depth * pitch + row / rows
                   : row / rows * ((length + depth - 1) / depth) + k / depth;
    }
  }
};

// Leaves x in the workspace as an FP8 product wants it: in e4m3, with its scales. A block takes a
// token, and a thread 16 numbers of it on each lap.
//
//   token   | thread 0 | ... | thread 7 | thread 8 | ... |      then the next lap
//           |<--- a block's one scale -->|                      or one for the whole token
//
// A 16-bit x is rounded: scale = largest / 448, and q = x * (448 / largest) to nearest. A NaN or an
// infinity so becomes a NaN of its own token. An x in FP8 is taken as it is, and only if it
// `copies`.
//
// cuBLASLt has rules for scales by block. Tokens come in a `multiple`, so zeros follow the last,
// and their scales lie block by block. A row of the weights' scales has such a multiple too.
template <class P>
struct Fp8Inputs {
  using Given = typename P::Given;
  using Tokens = typename P::Tokens;

  static constexpr bool rounds = !Given::scaled, by_block = Tokens::scale_depth > 0;
  static constexpr int packs = 16 / Given::in_pack, lap_step = 16 * P::threads;
  static constexpr int laps = (P::k + lap_step - 1) / lap_step;
  static constexpr int sharers = by_block ? Tokens::scale_depth / 16 : 32;  // lanes, of a scale
  static_assert(P::k % 16 == 0 && P::ldb % Given::in_pack == 0,
                "a thread's numbers are whole packs");

  static __device__ float number(const Pack (&given)[packs], int i) {
    return P::In::widen(u16(given[i / 8].pair[i / 2 % 4] >> i % 2 * 16));
  }

  // Of each lap's numbers, and those that share their scale.
  static __device__ void find_largest(float (&largest)[laps], const Pack (&given)[laps][packs]) {
#pragma unroll
    for (int lap = 0; lap < laps; ++lap) {
      // The floor keeps 448 / largest finite.
      largest[lap] = by_block || lap == 0 ? 0x1p-100f : largest[lap - 1];
#pragma unroll
      for (int i = 0; i < 16; ++i) largest[lap] = fmaxf(largest[lap], fabsf(number(given[lap], i)));
      if (by_block || lap == laps - 1) largest[lap] = among_lanes(largest[lap]);
    }
    if constexpr (!by_block) {
      __shared__ float of_warps[P::threads / 32];
      if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = largest[laps - 1];
      __syncthreads();
      const float all = among_lanes(of_warps[threadIdx.x % 32 % (P::threads / 32)]);
#pragma unroll
      for (int lap = 0; lap < laps; ++lap) largest[lap] = all;
    }
  }

  static __device__ float among_lanes(float largest) {
#pragma unroll
    for (int far = 1; far < sharers; far *= 2)
      largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, far));
    return largest;
  }

  static __device__ Pack rounded(const Pack (&given)[packs], float largest) {
    const float factor = 448 / largest;
    Pack pack = {};
#pragma unroll
    for (int i = 0; i < 16; i += 2) {
      pack.pair[i / 4] |= to_fp8_pair(number(given, i) * factor, number(given, i + 1) * factor)
                          << i % 4 * 8;
    }
    return pack;
  }

  static __device__ void pad_weight_scales(const float* from, float* to, int blocks) {
    constexpr int length = (P::k + 127) / 128,
                  pitch = (length + P::multiple - 1) / P::multiple * P::multiple;
    for (int i = blockIdx.x * P::threads + threadIdx.x; i < P::padded_rows * pitch;
         i += blocks * P::threads) {
      to[i] = i % pitch < length ? from[i / pitch * length + i % pitch] : 0;
    }
  }

  static __device__ void run(const typename Given::Stored* x, const float* x_scales,
                             const float* w_scales, u8* to, float* scales, float* padded_w_scales,
                             int tokens) {
    await_previous_kernel();
    const int token = blockIdx.x, padded = (tokens + P::multiple - 1) / P::multiple * P::multiple;
    if (token >= padded) return;

    Pack given[laps][packs] = {};
#pragma unroll
    for (int i = 0; i < laps * packs * P::copies; ++i) {
      const int k = i / packs * lap_step + 16 * threadIdx.x + i % packs * Given::in_pack;
      const u16* start = reinterpret_cast<const u16*>(x + token * P::ldb + k);
      if (token < tokens && k < P::k) given[i / packs][i % packs] = load_ordered(start);
    }
    float largest[laps];
    if constexpr (rounds) find_largest(largest, given);

#pragma unroll
    for (int lap = 0; lap < laps; ++lap) {
      const int k = lap * lap_step + 16 * threadIdx.x;
      if (k >= P::k) break;
      Pack pack = given[lap][0];
      if constexpr (rounds) pack = rounded(given[lap], largest[lap]);
      if constexpr (P::copies) *reinterpret_cast<Pack*>(to + i64(token) * P::k + k) = pack;
      if (by_block ? threadIdx.x % sharers != 0 : k != 0) continue;
      float& scale =
          scales[P::multiple > 1 ? k / 128 * padded + token : Tokens::scale_index(token, k, P::k)];
      if constexpr (rounds) {
        scale = largest[lap] / 448;
      } else {
        scale = token < tokens ? x_scales[Given::scale_index(token, k, P::k)] : 0;
      }
    }
    if constexpr (P::padded_rows > 0) pad_weight_scales(w_scales, padded_w_scales, padded);
  }
};
