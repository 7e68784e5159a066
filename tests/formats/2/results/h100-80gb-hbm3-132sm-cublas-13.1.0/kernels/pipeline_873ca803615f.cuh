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

// Hopper's instructions for a pipeline: asynchronous copies, barriers in shared memory, and wgmma.

__device__ inline u32 shared_address(const void* at) { return __cvta_generic_to_shared(at); }

// __syncthreads, for warps that meet from different branches.
__device__ inline void meet() { asm volatile("barrier.sync 0;" ::: "memory"); }

// Whole warpgroups lower or raise the registers that each of their threads has.
template <int count>
__device__ inline void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count));
}
template <int count>
__device__ inline void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count));
}

// Counts arrivals. When the last has come, its phase flips and it starts again.
struct Barrier {
  u64 state;

  __device__ void open(int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals)
                 : "memory");
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }
  // Returns at once, and arrives when this thread's copies have landed.
  __device__ void arrive_after_copies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(this))
                 : "memory");
  }
  __device__ void await(int phase) {
    asm volatile(
        "{ .reg .pred done;"
        "again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1;"
        "@!done bra again; }" ::"r"(shared_address(this)),
        "r"(phase)
        : "memory");
  }
};

// Starts to copy a pack, or zeros where none `exists`. It is all or nothing, since a shorter copy
// still reads 16 bytes. What is read `once` is the first to leave L2, so that weights do not push
// out the activations. A branch in place of `wanted` would have the compiler work out every address
// afresh, at 25 instructions a copy.
template <bool once>
__device__ inline void start_copy(Pack* to, const u16* from, bool exists, bool wanted) {
  const int bytes = exists ? sizeof(Pack) : 0;
  if constexpr (once) {
    u64 policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    asm volatile(
        "{ .reg .pred wanted; setp.ne.u32 wanted, %3, 0;"
        "@wanted cp.async.cg.shared.global.L2::cache_hint.L2::128B [%0], [%1], 16, %2, %4; }"
        :
        : "r"(shared_address(to)), "l"(from), "r"(bytes), "r"(u32(wanted)), "l"(policy)
        : "memory");
  } else {
    asm volatile(
        "{ .reg .pred wanted; setp.ne.u32 wanted, %3, 0;"
        "@wanted cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2; }"
        :
        : "r"(shared_address(to)), "l"(from), "r"(bytes), "r"(u32(wanted))
        : "memory");
  }
}

// The same for one scale.
__device__ inline void start_copy(float* to, const float* from, bool exists, bool wanted) {
  asm volatile(
      "{ .reg .pred wanted; setp.ne.u32 wanted, %3, 0;"
      "@wanted cp.async.ca.shared.global.L2::128B [%0], [%1], 4, %2; }"
      :
      : "r"(shared_address(to)), "l"(from), "r"(exists ? 4 : 0), "r"(u32(wanted))
      : "memory");
}

__device__ inline void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Word i is word `lane % 4` of the pack that lane `8 * i + lane / 4` points to.
__device__ inline void load_words(u32 (&words)[4], const Pack* pack) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(pack))
               : "memory");
}

// An operand of wgmma: lines of 128 bytes in the 128-byte swizzle, in groups of 8.
struct Operand {
  u64 descriptor;

  __device__ explicit Operand(u64 bits) : descriptor(bits) {}
  __device__ explicit Operand(const void* lines)
      : descriptor((shared_address(lines) & 0x3ffff) / 16 | 1ull << 16 | 64ull << 32 | 1ull << 62) {
  }
  __device__ Operand operator+(u32 bytes) const { return Operand(descriptor + bytes / 16); }
};

// clang-format off
#define GEMM_TUNED_SUMS_8(i) "+f"(c[i]), "+f"(c[i + 1]), "+f"(c[i + 2]), "+f"(c[i + 3])
#define GEMM_TUNED_SUMS_16(i) GEMM_TUNED_SUMS_8(i), GEMM_TUNED_SUMS_8(i + 4)
#define GEMM_TUNED_SUMS_32(i) GEMM_TUNED_SUMS_16(i), GEMM_TUNED_SUMS_16(i + 8)
#define GEMM_TUNED_SUMS_64(i) GEMM_TUNED_SUMS_32(i), GEMM_TUNED_SUMS_32(i + 16)
#define GEMM_TUNED_SUMS_128(i) GEMM_TUNED_SUMS_64(i), GEMM_TUNED_SUMS_64(i + 32)
#define GEMM_TUNED_LIST_8 "%0,%1,%2,%3"
#define GEMM_TUNED_LIST_16 GEMM_TUNED_LIST_8 ",%4,%5,%6,%7"
#define GEMM_TUNED_LIST_32 GEMM_TUNED_LIST_16 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define GEMM_TUNED_LIST_64 GEMM_TUNED_LIST_32 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define GEMM_TUNED_LIST_128 GEMM_TUNED_LIST_64 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47" \
                                               ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define GEMM_TUNED_WIDTH(n, types, rest, ...)                                                      \
  if constexpr (width == n)                                                                        \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n types " {" GEMM_TUNED_LIST_##n "}, " rest  \
                 : GEMM_TUNED_SUMS_##n(0) : __VA_ARGS__);
#define GEMM_TUNED_WGMMA_16(...)                                                                   \
  if constexpr (In::is_bf16) { GEMM_TUNED_WIDTHS("k16.f32.bf16.bf16", __VA_ARGS__) }               \
  else { GEMM_TUNED_WIDTHS("k16.f32.f16.f16", __VA_ARGS__) }
// An instruction's inputs are numbered after its sums, so `rest` is told their numbers.
#define GEMM_TUNED_WIDTHS(types, rest, ...)                                                        \
  GEMM_TUNED_WIDTH(8, types, rest("%4", "%5", "%6", "%7", "%8", "%9"), __VA_ARGS__)                \
  GEMM_TUNED_WIDTH(16, types, rest("%8", "%9", "%10", "%11", "%12", "%13"), __VA_ARGS__)           \
  GEMM_TUNED_WIDTH(32, types, rest("%16", "%17", "%18", "%19", "%20", "%21"), __VA_ARGS__)         \
  GEMM_TUNED_WIDTH(64, types, rest("%32", "%33", "%34", "%35", "%36", "%37"), __VA_ARGS__)         \
  GEMM_TUNED_WIDTH(128, types, rest("%64", "%65", "%66", "%67", "%68", "%69"), __VA_ARGS__)
#define GEMM_TUNED_SHARED(a, b, transposed, ...) a ", " b ", 1, 1, 1, " transposed ", 0;"
#define GEMM_TUNED_FP8(a, b, adds, ...) a ", " b ", " adds ", 1, 1;"
#define GEMM_TUNED_HELD(a0, a1, a2, a3, b, adds) "{" a0 ", " a1 ", " a2 ", " a3 "}, " b ", " adds ", 1, 1, 0;"
// clang-format on

// An instruction has a power of two of tokens. Any other width is its head, and one such more.
template <int width>
constexpr int head = width - ((width & -width) < 128 ? width & -width : 128);

// Starts c[64, width] += a[64, 16] * transpose(b[width, 16]) on four warps. The lines of a
// `transposed` a are its columns.
template <class In, int width, bool transposed>
__device__ inline void start_product(float* c, Operand a, Operand b) {
  GEMM_TUNED_WGMMA_16(GEMM_TUNED_SHARED, "l"(a.descriptor), "l"(b.descriptor), "n"(int(transposed)))
  if constexpr (constexpr int first = head<width>; first > 0) {
    start_product<In, first, transposed>(c, a, b);
    start_product<In, width - first, transposed>(c + first / 2, a, b + first * 128);
  }
}

// The same for an a in registers, laid out as for mma.sync. Unless it `adds`, it overwrites c.
template <class In, int width, bool adds>
__device__ inline void start_product(float* c, const u32 (&a)[4], Operand b) {
  GEMM_TUNED_WGMMA_16(GEMM_TUNED_HELD, "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]),
                      "l"(b.descriptor), "n"(int(adds)))
  if constexpr (constexpr int first = head<width>; first > 0) {
    start_product<In, first, adds>(c, a, b);
    start_product<In, width - first, adds>(c + first / 2, a, b + first * 128);
  }
}

// The same for 32 values of k in e4m3. It keeps only about 14 bits of a sum.
template <int width, bool adds>
__device__ inline void start_fp8_product(float* c, Operand a, Operand b) {
  GEMM_TUNED_WIDTHS("k32.f32.e4m3.e4m3", GEMM_TUNED_FP8, "l"(a.descriptor), "l"(b.descriptor),
                    "n"(int(adds)))
  if constexpr (constexpr int first = head<width>; first > 0) {
    start_fp8_product<first, adds>(c, a, b);
    start_fp8_product<width - first, adds>(c + first / 2, a, b + first * 128);
  }
}

// Lets wgmma see what was copied.
__device__ inline void see_copies() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// A batch of products lies between these two.
__device__ inline void open_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void close_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for every batch but the latest.
__device__ inline void await_earlier_products() {
  asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
}

template <int count>
__device__ inline void await_products(float (&c)[count]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
  for (int i = 0; i < count; ++i) asm volatile("" : "+f"(c[i]));  // no use may move above the wait
}
// The end of Hopper's instructions.

// How weights get from memory into a pipeline's products. Each way is a decoder, with:
//   Stage      its part of a stage in shared memory
//   Scales     those of a stage; see scaled_weights.cuh for decoders that have any
//   Reader     what a multiplying lane fetches for itself; see grouped_weights.cuh
//   output_of  the output, within a block's, that a row of the products adds up. With a gate, row
//              r + 8 of each 16 is the up row of gate row r.
//   copy       starts a thread's share of a stage's copies
//   multiply   starts one warpgroup's product for 16 values of k

[[maybe_unused]] constexpr int copiers = 64;  // threads for the weights, and as many for x

struct NoReader {
  template <class... Anything>
  __device__ NoReader(Anything...) {}
};

template <int count>
struct alignas(1024) Lines {
  Pack packs[count][8];

  // Line `first + line`. The swizzle repeats every 8, which lets a constant `first` cost nothing.
  __device__ Pack* at(int first, u32 line, u32 pack) {
    line += first % 8;
    return &packs[line][(pack ^ line) % 8] + first / 8 * 64;
  }
};

// Copies rows that run along k, of which `ks` are left. Each 128 bytes of a row have lines of their
// own. A thread's first row starts at its line's `offset`, and a row so many lines on lies
// `further`. It exists if its `index` is below `rows`. That must add up over the bits of a line's
// number, so that a copy costs a thread only an addition and a comparison.
template <bool once, int count, int chunks, class T, class Offset, class Further, class Index>
__device__ inline void copy_along_k(Lines<count> (&to)[chunks], const T* from, int rows, int ks,
                                    u32 thread, Offset offset, Further further, Index index) {
  constexpr int across = 8 * chunks, each = copiers / across, in_pack = sizeof(Pack) / sizeof(T);
  const int pack = thread % across, line = thread / across;
  from += offset(line) + in_pack * pack, rows -= index(line);
#pragma unroll
  for (int first = 0; first < count; first += each) {
    start_copy<once>(to[pack / 8].at(first, line, pack),
                     reinterpret_cast<const u16*>(from + further(first)), in_pack * pack < ks,
                     index(first) < rows);
  }
}

// W is [out, in]. Its rows are dealt so that a thread's two sums for a token are neighbours in y.
template <class P>
struct DealtRows {
  static constexpr bool gated = P::Activation::gated, neighbours = !gated;
  static constexpr int lines = (P::rows + 15) / 16 * 16;

  static __device__ int output_of(u32 row) {
    return gated ? row / 16 * 8 + row % 8 : row / 16 * 16 + row % 8 * 2 + row / 8 % 2;
  }

  static __device__ u32 source_of(u32 row) {
    return output_of(row) + gated * (row / 8 % 2) * (P::m / 2);
  }
};

template <class P>
struct OutIn : DealtRows<P> {
  using DealtRows<P>::lines, DealtRows<P>::output_of, DealtRows<P>::source_of;
  using Stage = Lines<lines>[P::depth / (8 * P::Weights::in_pack)];
  using Reader = NoReader;
  struct Scales {};
  // A product reads 64 lines, whatever lies there.
  static constexpr int overrun = (64 - lines % 64) % 64 * 128;

  static __device__ void copy(Stage& to, const typename P::Weights::Stored* w, int first_output,
                              int outputs, int k, int ks, u32 thread) {
    const auto offset = [](u32 row) { return source_of(row) * P::lda; };
    copy_along_k<true>(to, w + first_output * P::lda + k, outputs, ks, thread, offset, offset,
                       [](u32 row) { return output_of(row); });
  }

  static __device__ void multiply(float* sums, Operand w, int group, int slice, Operand x) {
    const int start = (slice / 4 * lines + group * 64) * 128 + slice % 4 * 32;
    start_product<typename P::In, P::width, false>(sums, w + start, x);
  }
};

// W is [in, out], so a line holds one k for a warpgroup's 64 rows.
template <class P>
struct InOut {
  static constexpr bool gated = P::Activation::gated, neighbours = false;
  static constexpr int groups = (P::rows + 63) / 64, overrun = 0;
  using Stage = Lines<P::depth>[groups];
  using Reader = NoReader;
  struct Scales {};
  static_assert(P::m % 8 == 0, "a copy is all inside a row or all outside");
  static_assert(!gated || (P::rows % 16 == 0 && P::m % 16 == 0), "a pack is all gate or all up");

  static __device__ int output_of(u32 row) { return gated ? row / 16 * 8 + row % 8 : row; }

  static __device__ void copy(Stage& to, const u16* w, int first_output, int outputs, int k, int ks,
                              u32 thread) {
    const int pack = thread % 8, line = thread / 8;
    w += (k + line) * P::lda + first_output + gated * (pack % 2) * (P::m / 2);
#pragma unroll
    for (int group = 0; group < groups; ++group) {
      const int output = output_of(group * 64 + pack * 8);
#pragma unroll
      for (int first = 0; first < P::depth; first += copiers / 8) {
        start_copy<true>(to[group].at(first, line, pack), w + first * P::lda + output,
                         first + line < ks, output < outputs);
      }
    }
  }

  static __device__ void multiply(float* sums, Operand w, int group, int slice, Operand x) {
    const int start = (group * P::depth + slice * 16) * 128;
    start_product<typename P::In, P::width, true>(sums, w + start, x);
  }
};

// y[n, m] = x[n, k] * transpose(W) for up to a few hundred tokens, on Hopper's wgmma.
//
// A block owns `rows` rows of W, up to `width` tokens and one part of k. Its warps have three jobs:
//
//   2 warps copy W --+    +- a ring of stages in shared memory -+    4 warps for each 64 rows
//                    +--> | [W | x]  [W | x]  ...  [W | x]      | --> multiply, keeping sums
//   2 warps copy x --+    +-- full: all copies have landed -----+    in registers
//                             empty: every warp has read it
//
// Weights are the 64-row operand of a product. In each unit of 16 rows by 8 tokens, lane 4g + t
// has:
//
//              token 2t   token 2t + 1
//   row g        sum 0       sum 1        The decoder says which rows of W those two are:
//   row g + 8    sum 2       sum 3        neighbours in y, or a gate and its up row.
//
// Where a cluster splits k, the units are dealt out among its blocks. Each is sent every block's
// sums for its units, and adds them in the blocks' order, so equal inputs give equal bits.
//
// P has the problem's sizes, formats and epilogue. If it is `ragged`, n is only the most tokens of
// a call. The rest are choices:
//   rows      of W in a block. Any multiple of 8 will do, so that the SMs can be filled evenly.
//   width     tokens in a block. Blocks that share rows are neighbours, and share them through L2.
//   blocks_k  blocks of a cluster that split k
//   depth     values of k in a stage
//   stages    in the ring
template <class P, template <class> class Decoder>
struct Pipeline {
  using Weights = Decoder<P>;
  using Out = typename P::Out;
  using Stored = typename Out::Stored;
  using Activation = typename P::Activation;
  using Scales = typename Weights::Scales;
  using Reader = typename Weights::Reader;
  using W = typename P::Weights::Stored;
  using X = typename P::Tokens::Stored;
  using Groups = typename P::Weights::Groups;

  // Scales that hold for all of k come once, with the first stage.
  static constexpr bool scaled = P::Weights::scaled, by_block = P::Weights::scale_depth > 0;
  static constexpr bool gated = Activation::gated;
  static constexpr int outputs = P::m / (1 + gated), block_outputs = P::rows / (1 + gated);
  static constexpr int multipliers = (P::rows + 63) / 64 * 128, used_warps = (P::rows + 15) / 16;
  static constexpr int blocks_n = (P::n + P::width - 1) / P::width;
  static constexpr int steps = (P::k + P::depth * P::blocks_k - 1) / (P::depth * P::blocks_k);
  static constexpr int units = P::width / 8, share = (units + P::blocks_k - 1) / P::blocks_k;
  static constexpr bool m_is_whole = P::m % P::rows == 0;
  static constexpr bool n_is_whole = !P::ragged && P::n % P::width == 0;
  static constexpr bool k_is_whole = steps * P::depth * P::blocks_k == P::k;

  // Decoded weights need registers beside the sums, which the copiers can spare.
  static constexpr int registers = 65536 / (multipliers + 2 * copiers) / 8 * 8;
  static constexpr int copier_registers = registers > 96 ? 56 : 32;
  static constexpr int multiplier_registers =
      registers + (registers - copier_registers) * 2 * copiers / multipliers / 8 * 8;
  static constexpr bool short_of_registers = P::Weights::grouped && P::width / 2 + 56 > registers;

  struct Stage {
    typename Weights::Stage w;
    Lines<P::width> x[P::depth / (8 * P::Tokens::in_pack)];
  };

  struct Shared {
    Stage stages[P::stages];
    Barrier full[P::stages], empty[P::stages];
    Inbox inbox;
    Scales scales[by_block ? P::stages : 1];
    Quad received[P::blocks_k][P::blocks_k > 1 ? share * used_warps * 32 : 1];
  };

  static_assert(P::rows % 8 == 0 && P::rows <= 256, "a block has up to four warpgroups");
  static_assert(P::width % 8 == 0 && P::width <= 256, "wgmma takes tokens in eights");
  static_assert(P::depth % 64 == 0 && 512 % P::depth == 0, "the copiers take whole rows");
  static_assert(P::lda % P::Weights::in_pack == 0 && P::ldb % P::Tokens::in_pack == 0,
                "a copy is aligned to 16 bytes");
  static_assert(P::k % P::Weights::in_pack == 0, "a copy is all inside a row or all outside");
  static_assert(P::stages >= 2 || steps == 1, "a stage is freed only once the next is full");
  static_assert(P::blocks_k <= 8, "a larger cluster is not portable");
  static_assert(!(gated && P::accumulate), "nothing of y's shape can be added before a gate");
  static_assert(sizeof(Shared) <= P::shared_bytes, "the launch must ask for all of it");
  static_assert(sizeof(Shared::stages) - sizeof(Stage::x) + Weights::overrun <= P::shared_bytes,
                "the last stage's products must stay inside shared memory");

  // What a block owns.
  struct Part {
    int rank, first_output, first_token, outputs, tokens;

    __device__ Part(u32 block, int count) {
      const int tile = block / P::blocks_k;
      rank = block % P::blocks_k;
      first_output = tile / blocks_n * block_outputs;
      outputs = m_is_whole ? block_outputs : min(block_outputs, Pipeline::outputs - first_output);
      // Blocks that share weights must keep pace, or the second would no longer find them in L2.
      const int each = (count + blocks_n - 1) / blocks_n;
      first_token = tile % blocks_n * each, tokens = min(each, count - first_token);
    }

    // The i-th of the units that this block finishes for a warp. It may lie past the last.
    __device__ int unit(int warp, int i) const {
      return i * P::blocks_k + (rank + used_warps * P::blocks_k - warp) % P::blocks_k;
    }
  };

  // A place in the ring, and the phase of its barriers on this lap.
  struct Turn {
    int stage = 0, phase = 0;

    __device__ void advance() {
      if (++stage == P::stages) stage = 0, phase ^= 1;
    }
  };

  // `copy` takes a stage, its first k, and how many are left. With `early`, the first copies start
  // before the barriers are known to be open.
  template <bool early, class Copy, class CopyScales>
  static __device__ void fill_ring(Shared& shared, const Part& part, Copy copy,
                                   CopyScales copy_scales) {
    Turn turn;
#pragma unroll 1
    for (int step = 0; step < steps; ++step, turn.advance()) {
      if (step >= P::stages) shared.empty[turn.stage].await(turn.phase ^ 1);
      const int k = (part.rank * steps + step) * P::depth;
      copy(shared.stages[turn.stage], k, k_is_whole ? P::depth : P::k - k);
      if (by_block || (scaled && step == 0)) copy_scales(shared.scales[by_block * turn.stage], k);
      if (early && step == 0) meet();
      shared.full[turn.stage].arrive_after_copies();
    }
    await_copies();
  }

  static __device__ void copy_weights(Shared& shared, const Part& part, const W* w,
                                      const typename Groups::Scale* scales) {
    const int copier = threadIdx.x % copiers;
    const auto copy = [&](Stage& stage, int k, int ks) {
      Weights::copy(stage.w, w, part.first_output, part.outputs, k, ks, copier);
    };
    fill_ring<true>(shared, part, copy, [&](Scales& to, int k) {
      if constexpr (scaled) to.copy_w(scales, part.first_output, part.outputs, k, copier);
    });
  }

  static __device__ void copy_tokens(Shared& shared, const Part& part, const X* x,
                                     const float* scales, const int* sources) {
    // A thread copies from every `each`-th token.
    constexpr int across = P::depth / P::Tokens::in_pack, each = copiers / across;
    const int copier = threadIdx.x % copiers;
    u32 starts[(P::width + each - 1) / each];
#pragma unroll
    for (int first = 0; first < P::width * P::Tokens::gathered; first += each) {
      starts[first / each] = sources[min(first + copier / across, part.tokens - 1)] * u32(P::ldb);
    }
    const auto own = [](int token) { return P::Tokens::gathered ? 0 : token * P::ldb; };
    const auto further = [&](int first) {
      return P::Tokens::gathered ? starts[first / each] : own(first);
    };
    meet();
    if constexpr (P::overlap) await_previous_kernel();
    const auto copy = [&](Stage& stage, int k, int ks) {
      copy_along_k<false>(stage.x, x + part.first_token * P::ldb + k,
                          n_is_whole ? P::width : part.tokens, ks, copier, own, further,
                          [](int token) { return token; });
    };
    fill_ring<false>(shared, part, copy, [&](Scales& to, int k) {
      if constexpr (P::Tokens::scaled) to.copy_x(scales, part.first_token, part.tokens, k, copier);
    });
  }

  static __device__ void multiply(Shared& shared, float (&sums)[4 * units], int group) {
    Turn turn, before;
#pragma unroll 1
    for (int step = 0; step < steps; ++step, before = turn, turn.advance()) {
      const Operand w(&shared.stages[turn.stage].w), x(&shared.stages[turn.stage].x);
      shared.full[turn.stage].await(turn.phase);
      see_copies(), open_products();
#pragma unroll
      for (int slice = 0; slice < P::depth / 16; ++slice) {
        Weights::multiply(sums, w, group, slice, x + (slice / 4 * P::width * 128 + slice % 4 * 32));
      }
      close_products();
      await_earlier_products();
      if (step > 0 && threadIdx.x % 32 == 0) shared.empty[before.stage].arrive();
    }
    await_products(sums);
  }

  // Scales apply to finished products, so none is in flight from one stage to the next.
  static __device__ void multiply_scaled(Shared& shared, float (&sums)[4 * units], int warp) {
    Turn turn;
    float unscaled[4 * units] = {};
#pragma unroll 1
    for (int step = 0; step < steps; ++step, turn.advance()) {
      const Stage& stage = shared.stages[turn.stage];
      shared.full[turn.stage].await(turn.phase);
      see_copies();
#pragma unroll
      for (int block = 0; block < Weights::blocks; ++block) {
        Weights::multiply(unscaled, stage.w, Operand(&stage.x), warp, block);
        await_products(unscaled);
        Weights::template add<by_block>(sums, unscaled, shared.scales[by_block * turn.stage],
                                        block);
      }
      __syncwarp();
      if (threadIdx.x % 32 == 0) shared.empty[turn.stage].arrive();
    }
    if constexpr (!by_block) {
#pragma unroll
      for (int i = 0; i < 4 * units; ++i) unscaled[i] = sums[i], sums[i] = 0;
      Weights::template add<true>(sums, unscaled, shared.scales[0], 0);
    }
  }

  static __device__ void multiply_grouped(Shared& shared, float (&sums)[4 * units],
                                          Reader& reader) {
    Turn turn, before;
#pragma unroll 1
    for (int step = 0; step < steps; ++step, before = turn, turn.advance()) {
      Stage& stage = shared.stages[turn.stage];
      shared.full[turn.stage].await(turn.phase);
      see_copies();
      reader.multiply(sums, stage.w, Operand(&stage.x), reader.first_k + step * P::depth, [&] {
        if (step > 0 && threadIdx.x % 32 == 0) shared.empty[before.stage].arrive();
      });
    }
    await_products(sums);
  }

  // Deals a warp's units out over the cluster, and waits for this block's.
  static __device__ void exchange(Shared& shared, const Part& part, const float (&sums)[4 * units],
                                  int warp) {
#pragma unroll
    for (int unit = 0; unit < units; ++unit) {
      const float* four = sums + 4 * unit;
      Quad* slot = &shared.received[part.rank][unit / P::blocks_k * used_warps * 32 + threadIdx.x];
      shared.inbox.send((unit + warp) % P::blocks_k, slot, {four[0], four[1], four[2], four[3]});
    }
    shared.inbox.await_bytes();
  }

  static __device__ int bytes_received(const Part& part) {
    int count = 0;
#pragma unroll
    for (int warp = 0; warp < used_warps; ++warp) {
      count += share - (part.unit(warp, share - 1) >= units);
    }
    return count * P::blocks_k * 32 * sizeof(Quad);
  }

  // A thread's four outputs in each unit, or its two where the rows are a gate and its up row.
  struct Outputs {
    const Part& part;
    int warp, output[2];
    float shifts[P::accumulate ? share : 1][4] = {};  // what is added to each product

    __device__ Outputs(const Part& block, int own_warp) : part(block), warp(own_warp) {
      const int row = 16 * warp + threadIdx.x % 32 / 4;
      output[0] = Weights::output_of(row), output[1] = output[0] + Weights::output_of(8);
    }

    __device__ int token(int i, int sum) const {
      return part.unit(warp, i) * 8 + threadIdx.x % 4 * 2 + sum % 2;
    }
    __device__ bool has_row(int sum) const {
      return (m_is_whole && P::rows % 16 == 0) || output[sum / 2] < part.outputs;
    }
    __device__ bool exists(int i, int sum) const {
      const bool in_block = units % P::blocks_k == 0 || part.unit(warp, i) < units;
      return in_block && has_row(sum) && (n_is_whole || token(i, sum) < part.tokens);
    }
    __device__ i64 index(int i, int sum) const {
      return (part.first_token + token(i, sum)) * P::ldc + part.first_output + output[sum / 2];
    }

    __device__ void fetch(const Stored* addend, const Stored* bias, float beta) {
#pragma unroll
      for (int j = 0; j < 4 * (P::accumulate ? share : 1); ++j) {
        const int i = j / 4, sum = j % 4;
        const int row = part.first_output + output[sum / 2] + gated * (sum / 2) * outputs;
        const float old = P::accumulate && exists(i, sum) ? Out::widen(addend[index(i, sum)]) : 0;
        shifts[i][sum] = P::bias && has_row(sum) ? Out::widen(bias[row]) : 0;
        if (P::accumulate) shifts[i][sum] += beta * old;
      }
    }

    __device__ void store(Stored* y, int i, const Quad& sums, float alpha) const {
      struct alignas(2 * sizeof(Stored)) Two {
        Stored low, high;
      };
      const auto value = [&](int sum) {
        const float product = alpha * sums.value[sum];
        return P::accumulate || P::bias ? product + shifts[P::accumulate ? i : 0][sum] : product;
      };
#pragma unroll
      for (int sum = 0; sum < 2; ++sum) {
        if constexpr (gated) {
          const Stored both = Out::narrow(Activation::of(value(sum), value(sum + 2)));
          if (exists(i, sum)) y[index(i, sum)] = both;
        } else {
          const Two two{Out::narrow(Activation::of(value(sum))),
                        Out::narrow(Activation::of(value(sum + 2)))};
          if constexpr (Weights::neighbours && P::m % 2 == 0 && P::ldc % 2 == 0) {
            if (exists(i, sum)) *reinterpret_cast<Two*>(y + index(i, sum)) = two;
          } else {
            if (exists(i, sum)) y[index(i, sum)] = two.low;
            if (exists(i, sum + 2)) y[index(i, sum + 2)] = two.high;
          }
        }
      }
    }
  };

  static __device__ void run(const W* w, const X* x, Stored* y, float alpha, float beta,
                             const Stored* addend, const Stored* bias, int tokens,
                             const typename Groups::Scale* w_scales = nullptr,
                             const float* x_scales = nullptr, const u8* zero_points = nullptr,
                             u32 block = blockIdx.x, const int* sources = nullptr) {
    extern __shared__ __align__(1024) char dynamic[];
    Shared& shared = *reinterpret_cast<Shared*>(dynamic);
    const Part part(block, P::ragged ? tokens : P::n);
    if (P::ragged && part.tokens <= 0) return;
    if constexpr (P::blocks_k > 1) shared.inbox.open();
    const int warp = warp_index();

    if (warp >= multipliers / 32) {
      if constexpr (short_of_registers) give_up_registers<copier_registers>();
      // The weights wait for nothing. x has warps of its own, so it never queues behind them.
      if (warp >= (multipliers + copiers) / 32) return copy_weights(shared, part, w, w_scales);
      return copy_tokens(shared, part, x, x_scales, sources);
    }
    if constexpr (short_of_registers) take_registers<multiplier_registers>();

    const int first_k = part.rank * steps * P::depth;
    [[maybe_unused]] Reader reader(Groups{w_scales, zero_points}, part.first_output, part.outputs,
                                   first_k, warp);

    // Lanes that each opened a barrier would take turns, and start the block up to 1 us later.
    if (threadIdx.x == 32) {
#pragma unroll
      for (int stage = 0; stage < P::stages; ++stage) {
        shared.full[stage].open(2 * copiers), shared.empty[stage].open(multipliers / 32);
      }
    }
    meet();
    if constexpr (P::blocks_k > 1) shared.inbox.expect(bytes_received(part));
    if constexpr (P::overlap) await_previous_kernel();

    Outputs mine(part, warp);
    if (warp < used_warps) mine.fetch(addend, bias, beta);
    float sums[4 * units] = {};
    if constexpr (scaled) {
      multiply_scaled(shared, sums, warp);
    } else if constexpr (P::Weights::grouped) {
      multiply_grouped(shared, sums, reader);
    } else {
      multiply(shared, sums, warp / 4);
    }
    if (warp >= used_warps) return;

    if constexpr (P::blocks_k > 1) exchange(shared, part, sums, warp);
#pragma unroll
    for (int i = 0; i < share; ++i) {
      Quad total{sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]};
      if constexpr (P::blocks_k > 1) {
        if (units % P::blocks_k != 0 && part.unit(warp, i) >= units) break;
        total = {};
#pragma unroll
        for (int rank = 0; rank < P::blocks_k; ++rank) {
          const Quad other = shared.received[rank][i * used_warps * 32 + threadIdx.x];
#pragma unroll
          for (int sum = 0; sum < 4; ++sum) total.value[sum] += other.value[sum];
        }
      }
      mine.store(y, i, total, alpha);
    }
  }
};
