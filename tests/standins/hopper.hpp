// Stands in for copies.cuh, hopper.cuh and wgmma.cuh. Copies land, and products read their
// operands, as late as the barriers allow, so a kernel that frees a stage early or reads one early
// gets wrong sums.
#ifndef STANDIN_HOPPER  // g++ warns of `#pragma once` in a header that it precompiles
#define STANDIN_HOPPER

#include "primitives.hpp"

inline void meet() { __syncthreads(); }
inline void await_cluster() {}

// The first thread lets the others go, so that all leave on one lap and warps stay together.
template <int count>
void meet_first() {
  static unsigned waiting, meetings;
  ++waiting;
  if (threadIdx.x) return fibers::await_change(meetings);
  do fibers::yield();
  while (waiting != count);
  waiting = 0, ++meetings;
}

template <int count>
void give_up_registers() {}
template <int count>
void take_registers() {}

struct Barrier {
  short arrivals, pending;
  unsigned flips;

  void open(int count) { arrivals = pending = count, flips = 0; }
  void arrive();
  void arrive_after_copies();
  void await(int phase);
};

namespace fibers {
void queue_copy(Pack* to, const u16* from, bool exists);
}

template <bool once>
void start_copy(Pack* to, const u16* from, bool exists, bool wanted) {
  if (wanted) fibers::queue_copy(to, from, exists);
}

void start_copy(float* to, const float* from, bool exists, bool wanted);

inline void await_copies() {}

// It reads what it names, so that an address outside any array would fault.
inline void prefetch_line(const void* at) { (void)*static_cast<const volatile u8*>(at); }

template <class T>
u32 narrow_pair(float low, float high) {
  return T::narrow(low) | u32(T::narrow(high)) << 16;
}

void load_words(u32 (&words)[4], const Pack* pack);
void load_transposed(u32 (&words)[4], const Pack* pack);

struct Operand {
  int start;

  explicit Operand(int offset) : start(offset) {}
  explicit Operand(const void* lines) : start((const char*)lines - fibers::dynamic_shared) {}
  Operand operator+(int bytes) const { return Operand(start + bytes); }
};

namespace fibers {

template <class In>
void queue_product(float* c, int width, bool transposed, Operand a, Operand b);
template <class In>
void queue_product(float* c, int width, bool adds, const u32 (&a)[4], Operand b);
template <class Sum>
void queue_byte_product(Sum* c, int width, bool adds, Operand a, Operand b);
void await_batches(unsigned left);

}  // namespace fibers

inline void see_copies() {}
void open_products();
inline void close_products() {}

template <class In, int width, bool transposed>
void start_product(float* c, Operand a, Operand b) {
  fibers::queue_product<In>(c, width, transposed, a, b);
}

template <class In, int width, bool adds>
void start_product(float* c, const u32 (&a)[4], Operand b) {
  fibers::queue_product<In>(c, width, adds, a, b);
}

template <int width, bool adds, class Sum>
void start_byte_product(Sum* c, Operand a, Operand b) {
  fibers::queue_byte_product(c, width, adds, a, b);
}

// The lap lets a warp's other lanes read a stage before its first frees it.
inline void await_earlier_products() { fibers::await_batches(1), fibers::yield(); }

template <int left, class Sum, int count>
void await_products(Sum (&)[count]) {
  fibers::await_batches(left);
}

template <int count>
void await_last_products(float (&c)[count]) {
  await_products<0>(c);
}

#endif
