// The instructions that primitives.hpp and hopper.hpp declare.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <map>
#include <unordered_map>
#include <vector>

#include "hopper.hpp"

using fibers::yield;

namespace {

void need_aligned(const void* at, std::size_t bytes) {
  if (reinterpret_cast<std::uintptr_t>(at) % bytes) std::abort();
}

template <class T, class Bits>
auto every_value() {
  std::array<float, 1 << 8 * sizeof(Bits)> values;
  for (u32 i = 0; i < values.size(); ++i) values[i] = float(__builtin_bit_cast(T, Bits(i)));
  return values;
}

const auto halves = every_value<__half, u16>(), brains = every_value<__nv_bfloat16, u16>();
const auto e4m3s = every_value<__nv_fp8_e4m3, u8>();

template <class Sum>
Sum number_in(u8 byte) {
  return std::is_integral_v<Sum> ? std::int8_t(byte) : Sum(e4m3s[byte]);
}

}  // namespace

float __shfl_xor_sync(unsigned, float value, int mask) {
  static float lanes[1024];
  lanes[threadIdx.x] = value, yield();
  value = lanes[threadIdx.x ^ mask], yield();
  return value;
}

u32 __shfl_sync(unsigned, u32 value, int lane, int width) {
  static u32 lanes[1024];
  lanes[threadIdx.x] = value, yield();
  value = lanes[threadIdx.x / width * width + lane], yield();
  return value;
}

bool __all_sync(unsigned, bool holds) {
  static bool lanes[1024];
  lanes[threadIdx.x] = holds, yield();
  holds = std::count(lanes + threadIdx.x / 32 * 32, lanes + threadIdx.x / 32 * 32 + 32, true) == 32;
  return yield(), holds;
}

Pack load_once(const u16* at) {
  need_aligned(at, 16);
  Pack pack;
  return std::memcpy(&pack, at, 16), pack;
}

template <bool is_brain>
float Narrow<is_brain>::widen(u16 bits) {
  return (is_brain ? brains : halves)[bits];
}

template <bool is_brain>
u16 Narrow<is_brain>::narrow(float value) {
  return __builtin_bit_cast(u16, std::conditional_t<is_brain, __nv_bfloat16, __half>(value));
}

// A warp's product, of 16 rows and 8 columns. Whichever lane goes on first works out all of it.
template <class Sum, int depth>
struct Fragments {
  Sum a[16][depth], b[depth][8], c[16][8];
  bool is_due;

  [[gnu::no_sanitize_undefined]] void multiply() {
    for (int row = 0; row < 16; ++row)
      for (int k = 0; k < depth; ++k)
        for (int column = 0; column < 8; ++column) c[row][column] += a[row][k] * b[k][column];
  }

  void add_to(Sum (&sums)[4]) {
    const unsigned lane = threadIdx.x % 32, group = lane / 4, pair = lane % 4 * 2;
    for (int i = 0; i < 4; ++i) c[group + i / 2 * 8][pair + i % 2] = sums[i];
    is_due = true, yield();
    if (is_due) multiply(), is_due = false;
    for (int i = 0; i < 4; ++i) sums[i] = c[group + i / 2 * 8][pair + i % 2];
    yield();
  }
};

// The fragments of mma.m16n8k16, as the PTX manual lays them out.
template <bool is_brain>
void Narrow<is_brain>::mma(float (&c)[4], u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1) {
  static Fragments<float, 16> warps[32];
  auto& warp = warps[threadIdx.x / 32];
  const unsigned group = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2;
  for (int i : {0, 1}) {
    const auto half = [i](u32 bits) { return widen(bits >> 16 * i); };
    warp.a[group][pair + i] = half(a0), warp.a[group + 8][pair + i] = half(a1);
    warp.a[group][pair + i + 8] = half(a2), warp.a[group + 8][pair + i + 8] = half(a3);
    warp.b[pair + i][group] = half(b0), warp.b[pair + i + 8][group] = half(b1);
  }
  warp.add_to(c);
}

// The fragments of mma.m16n8k32, likewise.
template <class Sum>
void byte_mma(Sum (&c)[4], const u32 (&given)[4], u32 b0, u32 b1) {
  static Fragments<Sum, 32> warps[32];
  auto& warp = warps[threadIdx.x / 32];
  const unsigned group = threadIdx.x % 32 / 4, lane = threadIdx.x % 4;
  for (int i = 0; i < 4; ++i) {
    const auto number = [i](u32 bits) { return number_in<Sum>(bits >> 8 * i); };
    const int k = 4 * lane + i;
    for (int j = 0; j < 4; ++j) warp.a[group + j % 2 * 8][k + j / 2 * 16] = number(given[j]);
    warp.b[k][group] = number(b0), warp.b[k + 16][group] = number(b1);
  }
  warp.add_to(c);
}

u32 pick_bytes(u32 word, u32 selector) {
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

u32 to_fp8_pair(float low, float high) {
  return __nv_fp8_e4m3(low).__x | __nv_fp8_e4m3(high).__x << 8;
}

static std::map<std::pair<unsigned, float*>, float> mail;  // by receiving rank and slot

void fibers::clear_mail() { mail.clear(); }

void Inbox::send(int rank, float* slot, float value) { mail[{rank, slot}] = value; }

void Inbox::send(int rank, Quad* slot, Quad four) {
  for (int i = 0; i < 4; ++i) send(rank, slot->value + i, four.value[i]);
}

void Inbox::await_bytes() {
  if (!fibers::receiving) fibers::leave();
  const unsigned rank = blockIdx.x % fibers::cluster_size;
  int bytes = 0;
  for (auto x = mail.lower_bound({rank, nullptr}); x != mail.end() && x->first.first == rank; ++x)
    *x->first.second = x->second, bytes += sizeof(float);
  if (bytes != expected) std::abort();
}

namespace {

struct Copy {
  void* to;
  const void* from;  // or null, for zeros
  int bytes;
};

std::vector<Copy> copies[1024];
std::unordered_map<Barrier*, std::vector<Copy>> landing;

void queue(void* to, const void* from, bool exists, int bytes) {
  need_aligned(to, bytes);
  if (exists && !from) std::abort();
  copies[threadIdx.x].push_back({to, exists ? from : nullptr, bytes});
}

}  // namespace

void fibers::queue_copy(Pack* to, const u16* from, bool exists) {
  need_aligned(from, 16), queue(to, from, exists, 16);
}

void start_copy(float* to, const float* from, bool exists, bool wanted) {
  if (wanted && exists) need_aligned(from, 4);
  if (wanted) queue(to, from, exists, 4);
}

void Barrier::arrive() {
  if (pending <= 0) std::abort();  // it is not open yet
  if (--pending) return;
  auto& due = landing[this];
  for (const auto [to, from, bytes] : due)
    from ? std::memcpy(to, from, bytes) : std::memset(to, 0, bytes);
  due.clear(), pending = arrivals, ++flips;
}

void Barrier::arrive_after_copies() {
  auto &mine = copies[threadIdx.x], &due = landing[this];
  due.insert(due.end(), mine.begin(), mine.end());
  mine.clear(), arrive();
}

void Barrier::await(int phase) {
  if (arrivals <= 0) std::abort();
  while (int(flips % 2) == phase) fibers::await_change(flips, 1000);
}

void load_words(u32 (&words)[4], const Pack* pack) {
  static const Pack* lanes[1024];
  lanes[threadIdx.x] = pack, yield();
  const unsigned lane = threadIdx.x % 32;
  for (int i = 0; i < 4; ++i)
    words[i] = lanes[threadIdx.x - lane + 8 * i + lane / 4]->pair[lane % 4];
  yield();
}

void load_transposed(u32 (&words)[4], const Pack* pack) {
  static const Pack* lanes[1024];
  lanes[threadIdx.x] = pack, yield();
  const unsigned lane = threadIdx.x % 32;
  for (int i = 0; i < 4; ++i) {
    const auto number = [&](int next) -> u32 {
      const Pack* line = lanes[threadIdx.x - lane + 8 * i + lane % 4 * 2 + next];
      return reinterpret_cast<const u16*>(line)[lane / 4];
    };
    words[i] = number(0) | number(1) << 16;
  }
  yield();
}

namespace {

// The 128-byte swizzle, as the PTX manual defines it on addresses.
const u8* address_in(Operand lines, int line, int byte) {
  const unsigned plain = lines.start + line * 128 + byte, address = plain ^ (plain >> 3 & 0x70);
  if (address >= fibers::dynamic_bytes || lines.start % 16) std::abort();
  return reinterpret_cast<const u8*>(fibers::dynamic_shared + address);
}

// The 32 bytes of a line that one product takes, as numbers.
template <class Sum, class Bits, Sum (*number)(Bits)>
struct Line {
  using Number = Sum;
  static constexpr int depth = 32 / sizeof(Bits);
  Sum at[depth];

  Line() = default;
  [[gnu::no_sanitize_undefined]] Line(Operand lines, int line) {
    Bits bits[depth];
    std::memcpy(bits, address_in(lines, line, 0), 16);
    std::memcpy(bits + depth / 2, address_in(lines, line, 16), 16);
    for (int k = 0; k < depth; ++k) at[k] = number(bits[k]);
  }
};

template <class In>
using NarrowLine = Line<float, u16, In::widen>;

// One thread's part of a wgmma.
struct Product {
  void (*finish)(const Product&);
  void* c;
  int width;
  bool adds;
  Operand a, b;
  u32 held[4][4];  // if `a` is in registers: those of this thread's four lanes
};

struct {
  std::vector<Product> queued;
  std::vector<std::size_t> batches;  // how many products each has
} products[1024];

int own_row() { return threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4; }

template <class Line>
[[gnu::no_sanitize_undefined]] void multiply(const Product& p, const Line& upper,
                                             const Line& lower) {
  auto* c = static_cast<typename Line::Number*>(p.c);
  if (!p.adds) std::fill_n(c, p.width / 2, 0);
  for (int token = threadIdx.x % 4 * 2; token < p.width; token += 8, c += 4) {
    const Line first(p.b, token), second(p.b, token + 1);
    auto c0 = c[0], c1 = c[1], c2 = c[2], c3 = c[3];
    for (int k = 0; k < Line::depth; ++k) {
      c0 += upper.at[k] * first.at[k], c1 += upper.at[k] * second.at[k];
      c2 += lower.at[k] * first.at[k], c3 += lower.at[k] * second.at[k];
    }
    c[0] = c0, c[1] = c1, c[2] = c2, c[3] = c3;
  }
}

template <class Line>
void from_lines(const Product& p) {
  multiply(p, Line(p.a, own_row()), Line(p.a, own_row() + 8));
}

template <class In>
void from_columns(const Product& p) {
  NarrowLine<In> rows[2];
  for (int i : {0, 1})
    for (int k = 0; k < 16; ++k)
      rows[i].at[k] = In::widen(*(const u16*)address_in(p.a, k, 2 * (own_row() + 8 * i)));
  multiply(p, rows[0], rows[1]);
}

template <class In>
void from_registers(const Product& p) {
  NarrowLine<In> rows[2];
  for (int i : {0, 1})
    for (int k = 0; k < 16; ++k)
      rows[i].at[k] = In::widen(p.held[k % 8 / 2][k / 8 * 2 + i] >> k % 2 * 16);
  multiply(p, rows[0], rows[1]);
}

void queue(const Product& product) {
  auto& mine = products[threadIdx.x];
  if (mine.batches.empty()) std::abort();
  mine.queued.push_back(product), ++mine.batches.back();
}

}  // namespace

void open_products() { products[threadIdx.x].batches.push_back(0); }

namespace fibers {

void await_batches(unsigned left) {
  for (auto& [queued, batches] = products[threadIdx.x]; batches.size() > left;) {
    const auto end = queued.begin() + batches.front();
    for (auto each = queued.begin(); each != end; ++each) each->finish(*each);
    queued.erase(queued.begin(), end), batches.erase(batches.begin());
  }
}

template <class In>
void queue_product(float* c, int width, bool transposed, Operand a, Operand b) {
  queue({transposed ? from_columns<In> : from_lines<NarrowLine<In>>, c, width, true, a, b, {}});
}

template <class In>
void queue_product(float* c, int width, bool adds, const u32 (&a)[4], Operand b) {
  static u32 lanes[1024][4];
  Product product{from_registers<In>, c, width, adds, Operand(0), b, {}};
  std::memcpy(lanes[threadIdx.x], a, sizeof a), yield();
  std::memcpy(product.held, lanes[threadIdx.x / 4 * 4], sizeof product.held), yield();
  queue(product);
}

template <class Sum>
void queue_byte_product(Sum* c, int width, bool adds, Operand a, Operand b) {
  queue({from_lines<Line<Sum, u8, number_in<Sum>>>, c, width, adds, a, b, {}});
}

}  // namespace fibers

#define FOR_NUMBERS(In)                                                         \
  template u32 times_pair<In>(u32, u32);                                        \
  template u32 fma_pair<In>(u32, u32, u32);                                     \
  template void fibers::queue_product<In>(float*, int, bool, Operand, Operand); \
  template void fibers::queue_product<In>(float*, int, bool, const u32(&)[4], Operand)

#define FOR_BYTES(Sum)                                          \
  template void byte_mma(Sum(&)[4], const u32(&)[4], u32, u32); \
  template void fibers::queue_byte_product(Sum*, int, bool, Operand, Operand)

template struct Narrow<false>;
template struct Narrow<true>;
FOR_NUMBERS(Fp16);
FOR_NUMBERS(Bf16);
FOR_BYTES(float);
FOR_BYTES(int);
