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

// The instructions for 4-bit weights.

template <class T>
__device__ inline u32 fma_pair(u32 pair, u32 factors, u32 addends) {
  if constexpr (T::is_bf16) {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(factors), "r"(addends));
  } else {
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(factors), "r"(addends));
  }
  return pair;
}

// word & mask | bits. Given two constants, the compiler would spend two instructions.
__device__ inline u32 masked_onto(u32 word, u32 mask, u32 bits) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(word) : "r"(mask), "r"(bits));
  return word;
}
// The end of the instructions for 4-bit weights.

// A pack holds 32 values of k. Pair i of a word is its nibbles i and i + 4, which one mask takes:
//
//   nibble of word t  |  0    1    2    3  |  4    5    6    7
//   has k = 2t +      |  0    8   16   24  |  1    9   17   25
//
// These are just the values of k that an MMA wants from lane t of each four.
//
// A format has a `Decoder` for a group of weights, which gives each as the nearest 16-bit number.
// So every plan multiplies the very weights that a dequantised checkpoint would hold.

constexpr __device__ u32 twice(u32 bits) { return bits * 0x10001; }

// Two of 2^exponent, or of its negative.
template <class T>
constexpr __device__ u32 two_to(int exponent, bool negative = false) {
  return twice(negative << 15 | (T::is_bf16 ? (127 + exponent) << 7 : (15 + exponent) << 10));
}

template <class Scale, int group_size, bool zero_points>
struct FourBits {
  using Stored = u8;
  using Groups = ScalesAt<Scale, zero_points>;
  static constexpr bool scaled = false, grouped = true;
  static constexpr int in_pack = 32, scale_rows = 1, scale_depth = 0;

  // In a row of so many values of k, how many groups there are, and how many come before value k.
  static constexpr __device__ int groups_in(int length) {
    return group_size ? length / group_size : 1;
  }
  static constexpr __device__ u32 groups_before(u32 k) { return group_size ? k / group_size : 0; }
};

// (nibble - zero point) * scale. The zero point comes off first, and exactly: taken off the sums,
// it would cancel their leading bits wherever x is large.
template <int group_size, bool zero_points>
struct Int4 : FourBits<u16, group_size, zero_points> {
  template <class To>
  struct Decoder {
    u32 factors, offsets[2];

    // A byte's two nibbles are used where they lie, so the upper counts 16 times as much.
    //   fp16  Set into the mantissa of 1024, they give 1024 + q and 16 * (64 + q).
    //   bf16  Its mantissa is too short for that. As bits alone they are multiples of 2^-133, since
    //         subnormals count on into the first exponent. Times 2^127, they are 64 times too
    //         small.
    __device__ explicit Decoder(Group group) {
      const u32 zero = twice(zero_points ? group.zero_point : 8);
      if constexpr (To::is_bf16) {
        factors = times_pair<To>(twice(group.scale), two_to<To>(6));
        offsets[0] = offsets[1] =
            zero_points ? times_pair<To>(zero, two_to<To>(127, true)) : two_to<To>(-3, true);
      } else {
        factors = twice(group.scale);
        offsets[0] = two_to<To>(10, true) + zero, offsets[1] = two_to<To>(6, true) + 16 * zero;
      }
    }

    __device__ u32 pair(u32 word, int i) const {
      const u32 bytes = word >> i / 2 * 8, mask = twice(i % 2 ? 0xf0 : 0x0f);
      const u32 bits = To::is_bf16 ? bytes & mask : masked_onto(bytes, mask, two_to<To>(10));
      const u32 unit = two_to<To>(127 * To::is_bf16 - i % 2 * 4);
      return times_pair<To>(fma_pair<To>(bits, unit, offsets[i % 2]), factors);
    }
  };
};

// e2m1 times 2^(scale - 127). Each number is moved to the foot of the wider exponent, and a product
// makes up for the bias, subnormals included.
//
//   s ee m  ->  s 000000ee m000000  times 2^126 in bf16
//               s 000ee m000000000  times 2^14 in fp16
struct Mxfp4 : FourBits<u8, 32, false> {
  template <class To>
  struct Decoder {
    u32 factors;

    __device__ explicit Decoder(Group group) {
      const u32 as_bf16 = max(group.scale << 7, 0x40u);  // 2^-127 is subnormal
      factors = twice(To::is_bf16 ? as_bf16 : To::narrow(Bf16::widen(as_bf16)));
    }

    __device__ u32 pair(u32 word, int i) const {
      const int foot = To::is_bf16 ? 6 : 9, up = foot - 4 * i;
      const u32 sign = word << (12 - 4 * i) & twice(0x8000);
      const u32 bits = masked_onto(up < 0 ? word >> -up : word << up, twice(7 << foot), sign);
      return times_pair<To>(times_pair<To>(bits, two_to<To>(To::is_bf16 ? 126 : 14)), factors);
    }
  };
};

// Writes 4-bit rows to the workspace as 16-bit numbers, for the library to multiply. Four threads
// share a pack, so that a warp's stores are contiguous. It runs from sm_80, at any alignment.
//
//   from   rows 0 .. P::rows - 1, and for a gate as many from row `up` on
//   to     those rows one after another
template <class P>
struct WidenGroups {
  using Format = typename P::Format;
  using Groups = typename Format::Groups;

  static constexpr int packs = P::k / Format::in_pack, total = (P::up ? 2 : 1) * P::rows * packs;

  static __device__ void run(const u8* __restrict__ from,
                             const typename Groups::Scale* __restrict__ scales,
                             const u8* __restrict__ zero_points, u16* __restrict__ to) {
    const bool aligned = reinterpret_cast<u64>(from) % sizeof(Pack) == 0;
    const u32 quarter = threadIdx.x % 4, first = (blockIdx.x * P::threads + threadIdx.x) / 4;
    for (u32 i = first; i < total; i += P::blocks * P::threads / 4) {
      const u32 line = i / packs, k = i % packs * Format::in_pack;
      const i64 row = line < P::rows ? line : line - P::rows + P::up;
      const u8* start = from + row * (P::k / 2) + k / 2;
      const i64 index = row * Format::groups_in(P::k) + Format::groups_before(k);
      const Group group = (Groups{scales, zero_points} + index).load();
      Pack pack = {};
      if (aligned) {
        pack = *reinterpret_cast<const Pack*>(start);
      } else {
#pragma unroll
        for (int j = 0; j < 16; ++j) pack.pair[j / 4] |= u32(start[j]) << j % 4 * 8;
      }
      const typename Format::template Decoder<typename P::In> decoder(group);
#pragma unroll
      for (u32& word : pack.pair) word = decoder.pair(word >> 4 * quarter, 0);
      reinterpret_cast<Pack*>(to)[4 * i + quarter] = pack;
    }
  }
};
