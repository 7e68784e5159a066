// Hopper's asynchronous products, which four warps issue together.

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
#define GEMM_TUNED_SUMS_8(r, i) r(c[i]), r(c[i + 1]), r(c[i + 2]), r(c[i + 3])
#define GEMM_TUNED_SUMS_16(r, i) GEMM_TUNED_SUMS_8(r, i), GEMM_TUNED_SUMS_8(r, i + 4)
#define GEMM_TUNED_SUMS_24(r, i) GEMM_TUNED_SUMS_16(r, i), GEMM_TUNED_SUMS_8(r, i + 8)
#define GEMM_TUNED_SUMS_32(r, i) GEMM_TUNED_SUMS_16(r, i), GEMM_TUNED_SUMS_16(r, i + 8)
#define GEMM_TUNED_SUMS_40(r, i) GEMM_TUNED_SUMS_32(r, i), GEMM_TUNED_SUMS_8(r, i + 16)
#define GEMM_TUNED_SUMS_48(r, i) GEMM_TUNED_SUMS_32(r, i), GEMM_TUNED_SUMS_16(r, i + 16)
#define GEMM_TUNED_SUMS_56(r, i) GEMM_TUNED_SUMS_32(r, i), GEMM_TUNED_SUMS_24(r, i + 16)
#define GEMM_TUNED_SUMS_64(r, i) GEMM_TUNED_SUMS_32(r, i), GEMM_TUNED_SUMS_32(r, i + 16)
#define GEMM_TUNED_SUMS_96(r, i) GEMM_TUNED_SUMS_64(r, i), GEMM_TUNED_SUMS_32(r, i + 32)
#define GEMM_TUNED_SUMS_128(r, i) GEMM_TUNED_SUMS_64(r, i), GEMM_TUNED_SUMS_64(r, i + 32)
#define GEMM_TUNED_LIST_8 "%0,%1,%2,%3"
#define GEMM_TUNED_LIST_16 GEMM_TUNED_LIST_8 ",%4,%5,%6,%7"
#define GEMM_TUNED_LIST_24 GEMM_TUNED_LIST_16 ",%8,%9,%10,%11"
#define GEMM_TUNED_LIST_32 GEMM_TUNED_LIST_24 ",%12,%13,%14,%15"
#define GEMM_TUNED_LIST_40 GEMM_TUNED_LIST_32 ",%16,%17,%18,%19"
#define GEMM_TUNED_LIST_48 GEMM_TUNED_LIST_40 ",%20,%21,%22,%23"
#define GEMM_TUNED_LIST_56 GEMM_TUNED_LIST_48 ",%24,%25,%26,%27"
#define GEMM_TUNED_LIST_64 GEMM_TUNED_LIST_56 ",%28,%29,%30,%31"
#define GEMM_TUNED_LIST_96 GEMM_TUNED_LIST_64 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define GEMM_TUNED_LIST_128 GEMM_TUNED_LIST_96 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define GEMM_TUNED_WIDTH(n, r, types, rest, ...)                                                   \
  if constexpr (width == n)                                                                        \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n types " {" GEMM_TUNED_LIST_##n "}, " rest  \
                 : GEMM_TUNED_SUMS_##n(r, 0) : __VA_ARGS__);
#define GEMM_TUNED_WGMMA_16(...)                                                                   \
  if constexpr (In::is_bf16) { GEMM_TUNED_WIDTHS("+f", "k16.f32.bf16.bf16", __VA_ARGS__) }         \
  else { GEMM_TUNED_WIDTHS("+f", "k16.f32.f16.f16", __VA_ARGS__) }
// An instruction's inputs are numbered after its sums, so `rest` is told their numbers.
#define GEMM_TUNED_WIDTHS(r, types, rest, ...)                                                     \
  GEMM_TUNED_WIDTH(8, r, types, rest("%4", "%5", "%6", "%7", "%8", "%9"), __VA_ARGS__)             \
  GEMM_TUNED_WIDTH(16, r, types, rest("%8", "%9", "%10", "%11", "%12", "%13"), __VA_ARGS__)        \
  GEMM_TUNED_WIDTH(24, r, types, rest("%12", "%13", "%14", "%15", "%16", "%17"), __VA_ARGS__)      \
  GEMM_TUNED_WIDTH(32, r, types, rest("%16", "%17", "%18", "%19", "%20", "%21"), __VA_ARGS__)      \
  GEMM_TUNED_WIDTH(40, r, types, rest("%20", "%21", "%22", "%23", "%24", "%25"), __VA_ARGS__)      \
  GEMM_TUNED_WIDTH(48, r, types, rest("%24", "%25", "%26", "%27", "%28", "%29"), __VA_ARGS__)      \
  GEMM_TUNED_WIDTH(56, r, types, rest("%28", "%29", "%30", "%31", "%32", "%33"), __VA_ARGS__)      \
  GEMM_TUNED_WIDTH(64, r, types, rest("%32", "%33", "%34", "%35", "%36", "%37"), __VA_ARGS__)      \
  GEMM_TUNED_WIDTH(96, r, types, rest("%48", "%49", "%50", "%51", "%52", "%53"), __VA_ARGS__)      \
  GEMM_TUNED_WIDTH(128, r, types, rest("%64", "%65", "%66", "%67", "%68", "%69"), __VA_ARGS__)
#define GEMM_TUNED_SHARED(a, b, transposed, ...) a ", " b ", 1, 1, 1, " transposed ", 0;"
#define GEMM_TUNED_FP8(a, b, adds, ...) a ", " b ", " adds ", 1, 1;"
#define GEMM_TUNED_INT8(a, b, adds, ...) a ", " b ", " adds ";"
#define GEMM_TUNED_HELD(a0, a1, a2, a3, b, adds) "{" a0 ", " a1 ", " a2 ", " a3 "}, " b ", " adds ", 1, 1, 0;"
// clang-format on

// An instruction here is 128 wide, or 96, or up to 64. Any other width is its head, and one such.
template <int width>
constexpr int head = width - (width % 32 ? width % 64 : (width - 1) % 128 + 1);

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
__device__ inline void start_byte_product(float* c, Operand a, Operand b) {
  GEMM_TUNED_WIDTHS("+f", "k32.f32.e4m3.e4m3", GEMM_TUNED_FP8, "l"(a.descriptor), "l"(b.descriptor),
                    "n"(int(adds)))
  if constexpr (constexpr int first = head<width>; first > 0) {
    start_byte_product<first, adds>(c, a, b);
    start_byte_product<width - first, adds>(c + first / 2, a, b + first * 128);
  }
}

// The same in signed bytes, which have no instruction that is 40 or 56 wide.
template <int width, bool adds>
__device__ inline void start_byte_product(int* c, Operand a, Operand b) {
  if constexpr (constexpr int first = width == 40 || width == 56 ? width - 8 : head<width>; first) {
    start_byte_product<first, adds>(c, a, b);
    start_byte_product<width - first, adds>(c + first / 2, a, b + first * 128);
  } else {
    GEMM_TUNED_WIDTHS("+r", "k32.s32.s8.s8", GEMM_TUNED_INT8, "l"(a.descriptor), "l"(b.descriptor),
                      "n"(int(adds)))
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

// Waits for the batch that writes c, after which so many are `left`.
template <int left, int count>
__device__ inline void await_products(float (&c)[count]) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(left) : "memory");
#pragma unroll
  for (int i = 0; i < count; ++i) asm volatile("" : "+f"(c[i]));  // no use may move above the wait
}

template <int left, int count>
__device__ inline void await_products(int (&c)[count]) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(left) : "memory");
#pragma unroll
  for (int i = 0; i < count; ++i) asm volatile("" : "+r"(c[i]));
}

// The same for sums that may go straight to their rounding. ptxas 13.0 moves such a rounding above
// the wait, where the last batch is still missing. It keeps an addition in its place.
template <int count>
__device__ inline void await_last_products(float (&c)[count]) {
  await_products<0>(c);
#pragma unroll
  for (int i = 0; i < count; ++i) asm volatile("add.rn.f32 %0, %0, 0f00000000;" : "+f"(c[i]));
}
