// Rounds 16-bit numbers to e4m3: scale = largest / 448, and q = x * (448 / largest) to nearest. A
// NaN or an infinity so becomes a NaN among those that share its scale.

// It keeps 448 / largest finite.
[[maybe_unused]] constexpr float least_largest = 0x1p-100f;

// A thread's share of the numbers that have one scale.
template <class In>
struct Sixteen {
  Pack packs[2];

  __device__ float operator[](int i) const {
    return In::widen(u16(packs[i / 8].pair[i / 2 % 4] >> i % 2 * 16));
  }

  __device__ float largest(float so_far = least_largest) const {
#pragma unroll
    for (int i = 0; i < 16; ++i) so_far = fmaxf(so_far, fabsf((*this)[i]));
    return so_far;
  }

  __device__ Pack rounded(float largest) const {
    const float factor = 448 / largest;
    Pack pack = {};
#pragma unroll
    for (int i = 0; i < 16; i += 2) {
      pack.pair[i / 4] |= to_fp8_pair((*this)[i] * factor, (*this)[i + 1] * factor) << i % 4 * 8;
    }
    return pack;
  }
};

template <int lanes>
__device__ inline float largest_among(float own) {
#pragma unroll
  for (int far = 1; far < lanes; far *= 2) own = fmaxf(own, __shfl_xor_sync(~0u, own, far));
  return own;
}
