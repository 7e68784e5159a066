// The reference's own reading of each type's bits. It comes before probes.cu.

using i64 = long long;
using u64 = unsigned long long;

// An IEEE-style format with E bits of exponent and M of mantissa. The 8-bit ones saturate, as the
// tensor cores' conversions do, and e4m3 spends all but one of its last exponent's codes on
// numbers. The FNUZ ones have half the scale and no infinity, and their -0 is the only NaN.
template <class Bits, int E, int M, bool FNUZ = false>
struct Narrow {
  using Stored = Bits;
  static constexpr bool whole = false;
  static constexpr int bias = (1 << (E - 1)) - !FNUZ, sign = 1 << (E + M), nan = sign - !FNUZ;
  static constexpr int infinity = E == 4 || FNUZ ? nan : ((1 << E) - 1) << M;

  __device__ static double decode(Stored bits) {
    const int magnitude = FNUZ && bits == nan ? nan : bits & (sign - 1);
    float value;
    if (magnitude >= infinity) {
      value = __int_as_float(magnitude == infinity && infinity != nan ? 0x7f800000 : 0x7fc00000);
    } else if (magnitude >> M == 0) {
      value = ldexpf(magnitude, 1 - bias - M);
    } else {
      value = __int_as_float((magnitude << (23 - M)) + ((127 - bias) << 23));
    }
    return bits & sign ? -value : value;
  }

  // Rounds to nearest, ties to even. A carry out of the mantissa moves into the exponent.
  __device__ static Stored encode(double value) {
    if (value != value) return nan;
    if (value == 0) return 0;
    int exponent;
    frexp(value, &exponent);
    exponent = max(exponent - 1, 1 - bias);
    const int significand = rint(ldexp(fabs(value), M - exponent));
    const int magnitude = ((exponent + bias - 1) << M) + significand;
    if (FNUZ && magnitude == 0) return 0;
    return (value < 0 ? sign : 0) | min(magnitude, sizeof(Bits) == 1 ? infinity - 1 : infinity);
  }
};

template <class T>
struct Native {
  using Stored = T;
  static constexpr bool whole = T(0.5) == 0;
  __device__ static double decode(T value) { return value; }
  __device__ static T encode(double value) {
    if constexpr (whole) {
      if (value != value) return T(1u << (8 * sizeof(T) - 1));
    }
    return value;
  }
};

using fp8_e4m3_format = Narrow<unsigned char, 4, 3>;
using fp8_e5m2_format = Narrow<unsigned char, 5, 2>;
using fp8_e4m3_fnuz_format = Narrow<unsigned char, 4, 3, true>;
using fp8_e5m2_fnuz_format = Narrow<unsigned char, 5, 2, true>;
using fp16_format = Narrow<unsigned short, 5, 10>;
using bf16_format = Narrow<unsigned short, 8, 7>;
using fp32_format = Native<float>;
using fp64_format = Native<double>;
using int8_format = Native<signed char>;
using int32_format = Native<int>;

// A scale of one byte is an exponent alone.
struct uint8_format : Native<unsigned char> {
  __device__ static double decode(Stored bits) { return ldexp(1.0, bits - 127); }
};

// The bytes of an fp32 scale for a whole row, which follow the row's other scales.
template <class Scale>
constexpr int row_tail = 0;
template <>
constexpr int row_tail<fp8_e4m3_format> = 4;

// Element `index` of a matrix.
template <class Format>
__device__ double element(const typename Format::Stored* data, i64 index) {
  return Format::decode(data[index]);
}

// Each 16 bytes hold 32 numbers, in the order that docs/quantised.md gives.
__device__ int nibble_at(const unsigned char* data, i64 index) {
  const int k = index % 32, word = k % 8 / 2, nibble = k / 8 + 4 * (k % 2);
  return data[index / 32 * 16 + 4 * word + nibble / 2] >> nibble % 2 * 4 & 15;
}

struct int4_format : Native<unsigned char> {};
struct fp4_e2m1_format : Native<unsigned char> {};

// Negative unless the format has 4 bits.
template <class Format>
constexpr int usual_zero_point = -1;
template <>
constexpr int usual_zero_point<int4_format> = 8;
template <>
constexpr int usual_zero_point<fp4_e2m1_format> = 0;

template <>
__device__ double element<int4_format>(const unsigned char* data, i64 index) {
  return nibble_at(data, index);
}

template <>
__device__ double element<fp4_e2m1_format>(const unsigned char* data, i64 index) {
  const int bits = nibble_at(data, index), size = bits % 8;
  return (bits < 8 ? 1 : -1) * (size < 5 ? size / 2.0 : size < 7 ? size - 2 : 6);
}
