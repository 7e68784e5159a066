// The instructions that decode and round numbers of 8 bits or fewer.

// Each nibble of the selector picks a byte of the word, or with 8 added, that byte's sign.
// Byte 4 is zero.
__device__ inline u32 pick_bytes(u32 word, u32 selector) {
  asm("prmt.b32 %0, %0, 0, %1;" : "+r"(word) : "r"(selector));
  return word;
}

// To nearest, and at most 448. It needs sm_89.
__device__ inline u32 to_fp8_pair(float low, float high) {
  u16 bits;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(high), "f"(low));
  return bits;
}

// c[16, 8] += a[16, 32] * b[32, 8] in e4m3. By their bytes, a and b lie as for a 16-bit MMA. It
// needs sm_89 and CUDA 12.4.
__device__ inline void fp8_mma(float (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// The same in signed bytes, from sm_80.
__device__ inline void int8_mma(int (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

template <class T>
__device__ inline u32 fma_pair(u32 pair, u32 factors, u32 addends) {
  if constexpr (T::is_bf16) {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(factors), "r"(addends));
  } else {
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(factors), "r"(addends));
  }
  return pair;
}

// Two of a pair's lower number, or of its upper one. A 16-bit instruction takes that for nothing.
__device__ inline u32 twice_half(u32 pair, int upper) {
  u16 halves[2];
  asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(pair));
  asm("mov.b32 %0, {%1, %1};" : "=r"(pair) : "h"(halves[upper]));
  return pair;
}

// The bits of `set` where the mask has ones, and those of `clear` elsewhere.
__device__ inline u32 chosen_bits(u32 mask, u32 set, u32 clear) {
  asm("lop3.b32 %0, %0, %1, %2, 0xe4;" : "+r"(set) : "r"(clear), "r"(mask));
  return set;
}

// word & mask | bits. Given two constants, the compiler would spend two instructions.
__device__ inline u32 masked_onto(u32 word, u32 mask, u32 bits) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(word) : "r"(mask), "r"(bits));
  return word;
}
