// Stands in for the instructions of primitives.cuh and the formats, and for CUDA itself, so that
// the generated kernels run on the CPU. Each GPU thread is a fiber. Blocks run one at a time, and
// those of a cluster run twice: first to send their numbers, and then to receive them.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime_api.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <csetjmp>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <vector>

#undef __shared__
#undef __launch_bounds__
#define __shared__ static
#define __launch_bounds__(...)
#define __expf expf
#define __fdividef(x, y) ((x) / (y))

using std::max, std::min;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using i64 = long long;
using u64 = unsigned long long;

inline struct {
  unsigned x;
} threadIdx, blockIdx;

namespace fibers {

// A context only starts a fiber. Jumps then switch them, since those make no system call.
inline std::jmp_buf threads[1024], scheduler;
inline std::function<void()> body;
inline unsigned running, waiting, barriers;
inline bool receiving;
inline std::map<std::pair<unsigned, float*>, float> mail;  // by receiving rank and slot

// Every lane of a warp meets the same warp instructions, so one lap is their barrier.
[[gnu::noinline]] inline void yield() {
  if (!_setjmp(threads[threadIdx.x])) _longjmp(scheduler, 1);
}

inline void start() {
  for (yield(), body(), --running;;) yield();
}

[[gnu::noinline]] inline void resume(ucontext_t* fresh = nullptr) {
  if (_setjmp(scheduler)) return;
  fresh ? void(setcontext(fresh)) : _longjmp(threads[threadIdx.x], 1);
}

inline unsigned cluster_size;
// It starts as NaN, and nothing may touch more of it than the launch asks for.
alignas(1024) inline char dynamic_shared[256 << 10];
inline unsigned dynamic_bytes;

inline void run_block(unsigned block, unsigned size) {
  static std::vector<char> stacks(1024 << 16);
  static ucontext_t context;
  getcontext(&context);
  for (threadIdx.x = 0; threadIdx.x < size; ++threadIdx.x) {
    context.uc_stack = {&stacks[threadIdx.x << 16], 0, 1 << 16};
    makecontext(&context, start, 0), resume(&context);
  }
  blockIdx.x = block;
  // A kernel that asks for none has none in its source.
  const std::size_t checked = dynamic_bytes ? sizeof dynamic_shared : 0;
  std::memset(dynamic_shared, -1, checked);
  for (running = size; running;) {
    for (threadIdx.x = 0; threadIdx.x < size; ++threadIdx.x) resume();
    if (waiting == running) waiting = 0, ++barriers;
  }
  const char *past = dynamic_shared + dynamic_bytes, *end = dynamic_shared + checked;
  if (std::count(past, end, -1) != end - past) std::abort();
}

inline std::map<const void*, std::function<void(void**)>> kernels;

template <class... Parameters, std::size_t... i>
void call(void (*kernel)(Parameters...), void** arguments, std::index_sequence<i...>) {
  kernel(*static_cast<Parameters*>(arguments[i])...);
}

// Takes the place of the cast by which a kernel's type is forgotten.
template <class... Parameters>
const void* enrol(void (*kernel)(Parameters...)) {
  const auto function = reinterpret_cast<const void*>(kernel);
  kernels[function] = [kernel](void** arguments) {
    call(kernel, arguments, std::index_sequence_for<Parameters...>{});
  };
  return function;
}

}  // namespace fibers

extern "C" void emulate(const void* function, unsigned blocks, unsigned threads, unsigned cluster,
                        unsigned shared_bytes, void** arguments) {
  using namespace fibers;
  body = [&] { kernels.at(function)(arguments); }, cluster_size = cluster;
  dynamic_bytes = shared_bytes;
  for (unsigned block = 0; block < blocks; ++block) {
    run_block(block, threads);
    if (cluster == 1 || (block + 1) % cluster) continue;
    receiving = true;
    for (unsigned peer = block + 1 - cluster; peer <= block; ++peer) run_block(peer, threads);
    receiving = false, mail.clear();
  }
}

inline u32 __funnelshift_r(u32 low, u32 high, u32 shift) {
  return (std::uint64_t(high) << 32 | low) >> shift;
}

inline void __syncthreads() {
  const unsigned before = fibers::barriers;
  for (++fibers::waiting; fibers::barriers == before;) fibers::yield();
}
inline u32 __float_as_uint(float value) { return __builtin_bit_cast(u32, value); }
inline float __uint_as_float(u32 bits) { return __builtin_bit_cast(float, bits); }

inline int atomicAdd(int* to, int more) { return (*to += more) - more; }

inline float __shfl_xor_sync(unsigned, float value, int mask) {
  static float lanes[1024];
  lanes[threadIdx.x] = value, fibers::yield();
  value = lanes[threadIdx.x ^ mask], fibers::yield();
  return value;
}

inline u32 __shfl_sync(unsigned, u32 value, int lane, int width) {
  static u32 lanes[1024];
  lanes[threadIdx.x] = value, fibers::yield();
  value = lanes[threadIdx.x / width * width + lane], fibers::yield();
  return value;
}

inline bool __all_sync(unsigned, bool holds) {
  static bool lanes[1024];
  lanes[threadIdx.x] = holds, fibers::yield();
  holds = std::count(lanes + threadIdx.x / 32 * 32, lanes + threadIdx.x / 32 * 32 + 32, true) == 32;
  return fibers::yield(), holds;
}

struct alignas(16) Pack {
  u32 pair[4];
};

inline Pack load_once(const u16* at) {
  if (reinterpret_cast<std::uintptr_t>(at) % 16) std::abort();
  Pack pack;
  return std::memcpy(&pack, at, 16), pack;
}
inline Pack load_cached(const u16* at) { return load_once(at); }
inline Pack load_early(const u16* at) { return load_once(at); }
inline Pack load_ordered(const u16* at) { return load_once(at); }

struct alignas(16) Quad {
  float value[4];
};

inline int warp_index() { return threadIdx.x / 32; }
inline void await_previous_kernel() {}

template <class T>
struct Narrow {
  using Stored = u16;
  static constexpr bool is_bf16 = std::is_same_v<T, __nv_bfloat16>;
  static float widen(u16 bits) {
    static const std::vector<float> all = [] {
      std::vector<float> values;
      T value;
      for (u32 i = 0; i < 65536; ++i) std::memcpy((void*)&value, &i, 2), values.push_back(value);
      return values;
    }();
    return all[bits];
  }
  static u16 narrow(float value) {
    T rounded(value);
    u16 bits;
    return std::memcpy(&bits, &rounded, 2), bits;
  }

  // The fragments of mma.m16n8k16, as the PTX manual lays them out.
  static void mma(float (&c)[4], u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1) {
    static float a[32][16][16], b[32][16][8];
    const unsigned warp = threadIdx.x / 32, group = threadIdx.x % 32 / 4,
                   pair = threadIdx.x % 4 * 2;
    for (int i : {0, 1}) {
      const auto half = [i](u32 bits) { return widen(bits >> 16 * i); };
      a[warp][group][pair + i] = half(a0), a[warp][group + 8][pair + i] = half(a1);
      a[warp][group][pair + i + 8] = half(a2), a[warp][group + 8][pair + i + 8] = half(a3);
      b[warp][pair + i][group] = half(b0), b[warp][pair + i + 8][group] = half(b1);
    }
    fibers::yield();
    for (int i = 0; i < 4; ++i)
      for (int k = 0; k < 16; ++k) c[i] += a[warp][group + i / 2 * 8][k] * b[warp][k][pair + i % 2];
    fibers::yield();
  }
};
using Fp16 = Narrow<__half>;
using Bf16 = Narrow<__nv_bfloat16>;

struct Fp32 {
  using Stored = float;
  static float widen(float value) { return value; }
  static float narrow(float value) { return value; }
};

inline u32 pick_bytes(u32 word, u32 selector) {
  u32 picked = 0;
  for (int i = 0; i < 4; ++i, selector >>= 4) {
    const u32 byte = std::uint64_t(word) >> selector % 8 * 8 & 255;
    picked |= (selector & 8 ? byte / 128 * 255 : byte) << 8 * i;
  }
  return picked;
}

template <class T>
u32 times_pair(u32 pair, u32 factors) {
  const auto half = [=](int shift) -> u32 {
    return T::narrow(T::widen(pair >> shift) * T::widen(factors >> shift));
  };
  return half(0) | half(16) << 16;
}

template <class T>
u32 fma_pair(u32 pair, u32 factors, u32 addends) {
  const auto half = [=](int shift) -> u32 {
    return T::narrow(
        std::fma(T::widen(pair >> shift), T::widen(factors >> shift), T::widen(addends >> shift)));
  };
  return half(0) | half(16) << 16;
}

inline u32 masked_onto(u32 word, u32 mask, u32 bits) { return word & mask | bits; }

inline u32 chosen_bits(u32 mask, u32 set, u32 clear) { return set & mask | clear & ~mask; }
inline u32 twice_half(u32 pair, int upper) { return (pair >> 16 * upper & 0xffff) * 0x10001; }

inline u32 to_fp8_pair(float low, float high) {
  return __nv_fp8_e4m3(low).__x | __nv_fp8_e4m3(high).__x << 8;
}

// A byte is e4m3 where its products are summed in floats, and otherwise a signed integer.
template <class Sum>
Sum number_in(u8 byte) {
  __nv_fp8_e4m3 value;
  return value.__x = byte, std::is_integral_v<Sum> ? std::int8_t(byte) : float(value);
}

// The fragments of mma.m16n8k32, as the PTX manual lays them out.
template <class Sum>
void byte_mma(Sum (&c)[4], const u32 (&given)[4], u32 b0, u32 b1) {
  static Sum a[32][16][32], b[32][32][8];
  const unsigned warp = threadIdx.x / 32, group = threadIdx.x % 32 / 4, lane = threadIdx.x % 4;
  for (int i = 0; i < 4; ++i) {
    const auto number = [i](u32 bits) { return number_in<Sum>(bits >> 8 * i); };
    const int k = 4 * lane + i;
    for (int j = 0; j < 4; ++j) a[warp][group + j % 2 * 8][k + j / 2 * 16] = number(given[j]);
    b[warp][k][group] = number(b0), b[warp][k + 16][group] = number(b1);
  }
  fibers::yield();
  for (int i = 0; i < 4; ++i)
    for (int k = 0; k < 32; ++k)
      c[i] += a[warp][group + i / 2 * 8][k] * b[warp][k][2 * lane + i % 2];
  fibers::yield();
}
constexpr auto fp8_mma = byte_mma<float>;
constexpr auto int8_mma = byte_mma<int>;

struct Inbox {
  int expected;

  void open() {}
  void expect(int bytes) { expected = bytes; }
  void send(int rank, float* slot, float value) { fibers::mail[{rank, slot}] = value; }
  void send(int rank, Quad* slot, Quad four) {
    for (int i = 0; i < 4; ++i) send(rank, slot->value + i, four.value[i]);
  }
  void await_bytes() {
    if (!fibers::receiving)
      for (--fibers::running;;) fibers::yield();
    int bytes = 0;
    for (const auto& [to, value] : fibers::mail) {
      if (to.first == blockIdx.x % fibers::cluster_size) *to.second = value, bytes += sizeof value;
    }
    if (bytes != expected) std::abort();
  }
};
