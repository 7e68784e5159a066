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

// The same where kernels overlap. The compiler would move the wait above a `.nc` load, and then no
// weight would be on its way while the previous kernel ends.
__device__ inline Pack load_early(const u16* at) {
  Pack p;
  asm volatile("ld.global.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(p.pair[0]), "=r"(p.pair[1]), "=r"(p.pair[2]), "=r"(p.pair[3])
               : "l"(at)
               : "memory");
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
