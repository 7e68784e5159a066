// Rounds 16-bit numbers to a format of bytes: scale = largest / most, and q = x * (most / largest)
// to nearest. A NaN or an infinity becomes the scale, and so reaches every sum that it is part of.
// It keeps most / largest finite.
[[maybe_unused]] constexpr float least_largest = 0x1p-100f;

// Of two magnitudes. Unlike fmaxf, it keeps a NaN.
__device__ inline float larger(float one, float other) {
  return __uint_as_float(max(__float_as_uint(one), __float_as_uint(other)));
}

// A thread's share of the numbers that have one scale.
template <class In>
struct Sixteen {
  Pack packs[2];

  __device__ float operator[](int i) const {
    return In::widen(u16(packs[i / 8].pair[i / 2 % 4] >> i % 2 * 16));
  }

  __device__ float largest(float so_far = least_largest) const {
#pragma unroll
    for (int i = 0; i < 16; ++i) so_far = larger(so_far, fabsf((*this)[i]));
    return so_far;
  }

  template <class Format>
  __device__ Pack rounded(float largest) const {
    const float factor = Format::most / largest;
    Pack pack = {};
#pragma unroll
    for (int i = 0; i < 16; i += 2) {
      pack.pair[i / 4] |= Format::round_pair((*this)[i], (*this)[i + 1], factor) << i % 4 * 8;
    }
    return pack;
  }
};

template <int lanes>
__device__ inline float largest_among(float own) {
#pragma unroll
  for (int far = 1; far < lanes; far *= 2) own = larger(own, __shfl_xor_sync(~0u, own, far));
  return own;
}
