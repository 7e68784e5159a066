// Stands in for the instructions of primitives.cuh and the formats, and for CUDA itself, so that
// the generated kernels run on the CPU. Each GPU thread is a fiber. Blocks run one at a time, and
// those of a cluster run twice: first to send their numbers, and then to receive them.
//
// Kernels are many and are compiled without optimisation, so the work is done in instructions.cpp
// and fibers.cpp, which are compiled once and with it.
#pragma once
#include <math.h>
#include <vector_types.h>

#include <cstdint>
#include <utility>

#undef __shared__
#undef __launch_bounds__
#undef __forceinline__
#define __shared__ static
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __expf expf
#define __fdividef(x, y) ((x) / (y))
#define __float_as_uint(value) __builtin_bit_cast(u32, float(value))
#define __uint_as_float(bits) __builtin_bit_cast(float, u32(bits))

using std::max, std::min;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using i64 = long long;
using u64 = unsigned long long;

struct Index {
  unsigned x;
};
extern Index threadIdx, blockIdx;

namespace fibers {

// It starts as NaN, and nothing may touch more of it than the launch asks for.
alignas(1024) extern char dynamic_shared[256 << 10];
extern unsigned dynamic_bytes, cluster_size;
extern bool receiving;

// Every lane of a warp meets the same warp instructions, so one lap is their barrier.
void yield();
// Yields until the word changes, and aborts if that takes more than so many laps.
void await_change(const unsigned& word, unsigned laps = -1);
[[noreturn]] void leave();

using Caller = void (*)(const void* function, void** arguments);
const void* enrol(const void* function, Caller caller);

template <class... Parameters, std::size_t... i>
Caller caller_of(std::index_sequence<i...>) {
  return [](const void* function, void** arguments) {
    ((void (*)(Parameters...))function)(*static_cast<Parameters*>(arguments[i])...);
  };
}

// Takes the place of the cast by which a kernel's type is forgotten.
template <class... Parameters>
const void* enrol(void (*kernel)(Parameters...)) {
  return enrol(reinterpret_cast<const void*>(kernel),
               caller_of<Parameters...>(std::index_sequence_for<Parameters...>{}));
}

void clear_mail();

}  // namespace fibers

inline u32 __funnelshift_r(u32 low, u32 high, u32 shift) {
  return (std::uint64_t(high) << 32 | low) >> shift;
}

void __syncthreads();

inline int atomicAdd(int* to, int more) { return (*to += more) - more; }

float __shfl_xor_sync(unsigned, float value, int mask);
u32 __shfl_sync(unsigned, u32 value, int lane, int width);
bool __all_sync(unsigned, bool holds);

struct alignas(16) Pack {
  u32 pair[4];
};

Pack load_once(const u16* at);
constexpr auto load_cached = load_once, load_early = load_once, load_ordered = load_once;

struct alignas(16) Quad {
  float value[4];
};

inline int warp_index() { return threadIdx.x / 32; }
inline void await_previous_kernel() {}

template <bool is_brain>
struct Narrow {
  using Stored = u16;
  static constexpr bool is_bf16 = is_brain;
  static float widen(u16 bits);
  static u16 narrow(float value);
  static void mma(float (&c)[4], u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1);
};
using Fp16 = Narrow<false>;
using Bf16 = Narrow<true>;

struct Fp32 {
  using Stored = float;
  static float widen(float value) { return value; }
  static float narrow(float value) { return value; }
};

u32 pick_bytes(u32 word, u32 selector);

template <class T>
u32 times_pair(u32 pair, u32 factors);
template <class T>
u32 fma_pair(u32 pair, u32 factors, u32 addends);

inline u32 masked_onto(u32 word, u32 mask, u32 bits) { return (word & mask) | bits; }

inline u32 chosen_bits(u32 mask, u32 set, u32 clear) { return (set & mask) | (clear & ~mask); }
inline u32 twice_half(u32 pair, int upper) { return (pair >> 16 * upper & 0xffff) * 0x10001; }

u32 to_fp8_pair(float low, float high);

// A byte is e4m3 where its products are summed in floats, and otherwise a signed integer.
template <class Sum>
void byte_mma(Sum (&c)[4], const u32 (&given)[4], u32 b0, u32 b1);
constexpr auto fp8_mma = byte_mma<float>;
constexpr auto int8_mma = byte_mma<int>;

struct Inbox {
  int expected;

  void open() {}
  void expect(int bytes) { expected = bytes; }
  void send(int rank, float* slot, float value);
  void send(int rank, Quad* slot, Quad four);
  void await_bytes();
};
