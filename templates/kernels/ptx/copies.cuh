// A pipeline's instructions, from sm_80 on: asynchronous copies, and barriers in shared memory.

#pragma once

#include "primitives.cuh"

__device__ inline u32 shared_address(const void* at) { return __cvta_generic_to_shared(at); }

// __syncthreads, for warps that meet from different branches.
__device__ inline void meet() { asm volatile("barrier.sync 0;" ::: "memory"); }

// The same for the first so many threads alone.
template <int count>
__device__ inline void meet_first() {
  asm volatile("barrier.sync 1, %0;" ::"n"(count) : "memory");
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
#if __CUDA_ARCH__ >= 900
    asm volatile(
        "{ .reg .pred done;"
        "again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1;"
        "@!done bra again; }" ::"r"(shared_address(this)),
        "r"(phase)
        : "memory");
#else  // This test does not block, and a warp that spun would take the others' turns to issue.
    asm volatile(
        "{ .reg .pred done;"
        "again: mbarrier.test_wait.parity.shared.b64 done, [%0], %1;"
        "@!done nanosleep.u32 20;"
        "@!done bra again; }" ::"r"(shared_address(this)),
        "r"(phase)
        : "memory");
#endif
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

// Sends the line at an address on its way to L2, and waits for nothing.
__device__ inline void prefetch_line(const void* at) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(at));
}

// Word i is word `lane % 4` of the pack that lane `8 * i + lane / 4` points to.
__device__ inline void load_words(u32 (&words)[4], const Pack* pack) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(pack))
               : "memory");
}

// Word i has number `lane / 4` of the two packs that lanes `8 * i + lane % 4 * 2` and the next
// point to.
__device__ inline void load_transposed(u32 (&words)[4], const Pack* pack) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(pack))
               : "memory");
}

// Rounds two numbers at once.
template <class T>
__device__ inline u32 narrow_pair(float low, float high) {
  u32 pair;
  if constexpr (T::is_bf16) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}
