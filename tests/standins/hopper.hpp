// Stands in for copies.cuh, hopper.cuh and wgmma.cuh. Copies land, and products read their
// operands, as late as the barriers allow, so a kernel that frees a stage early or reads one early
// gets wrong sums.
#pragma once
#include <deque>

#include "primitives.hpp"

namespace fibers {

using Work = std::vector<std::function<void()>>;
inline Work copies[1024];
inline std::deque<Work> products[1024];

inline void finish(Work& work) {
  for (const auto& each : work) each();
  work.clear();
}

inline void await_batches(std::size_t left) {
  for (auto& mine = products[threadIdx.x]; mine.size() > left; mine.pop_front())
    finish(mine.front());
}

}  // namespace fibers

inline void meet() { __syncthreads(); }
inline void await_cluster() {}

// The first thread lets the others go, so that all leave on one lap and warps stay together.
template <int count>
void meet_first() {
  static unsigned waiting, meetings;
  const unsigned before = meetings;
  for (++waiting; meetings == before;) {
    fibers::yield();
    if (threadIdx.x == 0 && waiting == count) waiting = 0, ++meetings;
  }
}

template <int count>
void give_up_registers() {}
template <int count>
void take_registers() {}

struct Barrier {
  short arrivals, pending;
  int flips;

  static inline std::map<Barrier*, fibers::Work> landing;

  void open(int count) { arrivals = pending = count, flips = 0; }
  void arrive() {
    if (pending <= 0) std::abort();  // it is not open yet
    if (--pending) return;
    fibers::finish(landing[this]);
    pending = arrivals, ++flips;
  }
  void arrive_after_copies() {
    auto& mine = fibers::copies[threadIdx.x];
    landing[this].insert(landing[this].end(), mine.begin(), mine.end());
    mine.clear(), arrive();
  }
  void await(int phase) {
    if (arrivals <= 0) std::abort();
    for (int laps = 0; flips % 2 == phase; fibers::yield()) {
      if (++laps > 1000) std::abort();
    }
  }
};

template <bool once>
void start_copy(Pack* to, const u16* from, bool exists, bool wanted) {
  if (!wanted) return;
  if (reinterpret_cast<std::uintptr_t>(from) % 16) std::abort();
  fibers::copies[threadIdx.x].push_back([=] { *to = {}, std::memcpy(to, from, 16 * exists); });
}

inline void start_copy(float* to, const float* from, bool exists, bool wanted) {
  if (wanted) fibers::copies[threadIdx.x].push_back([=] { *to = exists ? *from : 0; });
}

inline void await_copies() {}

// It reads what it names, so that an address outside any array would fault.
inline void prefetch_line(const void* at) { (void)*static_cast<const volatile u8*>(at); }

template <class T>
u32 narrow_pair(float low, float high) {
  return T::narrow(low) | u32(T::narrow(high)) << 16;
}

inline void load_words(u32 (&words)[4], const Pack* pack) {
  static const Pack* lanes[1024];
  lanes[threadIdx.x] = pack, fibers::yield();
  const unsigned lane = threadIdx.x % 32;
  for (int i = 0; i < 4; ++i)
    words[i] = lanes[threadIdx.x - lane + 8 * i + lane / 4]->pair[lane % 4];
  fibers::yield();
}

inline void load_transposed(u32 (&words)[4], const Pack* pack) {
  static const Pack* lanes[1024];
  lanes[threadIdx.x] = pack, fibers::yield();
  const unsigned lane = threadIdx.x % 32;
  for (int i = 0; i < 4; ++i) {
    const auto number = [&](int next) -> u32 {
      const Pack* line = lanes[threadIdx.x - lane + 8 * i + lane % 4 * 2 + next];
      return reinterpret_cast<const u16*>(line)[lane / 4];
    };
    words[i] = number(0) | number(1) << 16;
  }
  fibers::yield();
}

struct Operand {
  int start;

  explicit Operand(int offset) : start(offset) {}
  explicit Operand(const void* lines) : start((const char*)lines - fibers::dynamic_shared) {}
  Operand operator+(int bytes) const { return Operand(start + bytes); }

  // The 128-byte swizzle, as the PTX manual defines it on addresses.
  u16 at(int line, int element) const {
    const unsigned plain = start + line * 128 + element * 2, address = plain ^ (plain >> 3 & 0x70);
    if (address >= fibers::dynamic_bytes) std::abort();
    return *reinterpret_cast<const u16*>(fibers::dynamic_shared + address);
  }
};

inline void see_copies() {}
inline void open_products() { fibers::products[threadIdx.x].emplace_back(); }
inline void close_products() {}

// `left` takes a row and a k, and `right` a token and a k.
template <class Sum, class Left, class Right>
void queue_product(Sum* c, int width, int depth, bool adds, Left left, Right right) {
  const int thread = threadIdx.x % 128, row = thread / 32 * 16 + thread % 32 / 4;
  fibers::products[threadIdx.x].back().push_back([=] {
    if (!adds) std::fill_n(c, width / 2, 0);
    for (int k = 0; k < depth; ++k) {
      const Sum upper = left(row, k), lower = left(row + 8, k);
      for (int i = 0; i < width / 4; ++i) {
        const Sum number = right(i / 2 * 8 + thread % 4 * 2 + i % 2, k);
        c[i / 2 * 4 + i % 2] += upper * number, c[i / 2 * 4 + i % 2 + 2] += lower * number;
      }
    }
  });
}

template <class In>
auto numbers_of(Operand lines, bool transposed = false) {
  return [=](int i, int k) { return In::widen(transposed ? lines.at(k, i) : lines.at(i, k)); };
}

template <class In, int width, bool transposed>
void start_product(float* c, Operand a, Operand b) {
  queue_product(c, width, 16, true, numbers_of<In>(a, transposed), numbers_of<In>(b));
}

template <class In, int width, bool adds>
void start_product(float* c, const u32 (&a)[4], Operand b) {
  static u32 lanes[1024][4];
  std::memcpy(lanes[threadIdx.x], a, sizeof a), fibers::yield();
  u32 quad[4][4];
  std::memcpy(quad, lanes[threadIdx.x / 4 * 4], sizeof quad), fibers::yield();
  const auto held = [=](int row, int k) {
    return In::widen(quad[k % 8 / 2][k / 8 * 2 + row / 8 % 2] >> k % 2 * 16);
  };
  queue_product(c, width, 16, adds, held, numbers_of<In>(b));
}

template <int width, bool adds, class Sum>
void start_byte_product(Sum* c, Operand a, Operand b) {
  const auto numbers = [](Operand lines) {
    return [=](int i, int k) { return number_in<Sum>(lines.at(i, k / 2) >> k % 2 * 8); };
  };
  queue_product(c, width, 32, adds, numbers(a), numbers(b));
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
