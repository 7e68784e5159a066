// The kernels that fill operands and check products. They include no header and call no library,
// so that they compile wherever CuPy does and share no fault with the library under test.
// `IN` and `OUT` are defined on the command line, as two of the formats below.

using i64 = long long;
using u64 = unsigned long long;

// A 16-bit IEEE-style format with E bits of exponent and M of mantissa.
template <int E, int M>
struct Narrow {
  using Stored = unsigned short;
  static constexpr int bias = (1 << (E - 1)) - 1;
  static constexpr int infinity = ((1 << E) - 1) << M;

  __device__ static double decode(Stored bits) {
    const int magnitude = bits & 0x7fff;
    float value;
    if (magnitude >= infinity) {
      value = __int_as_float(magnitude == infinity ? 0x7f800000 : 0x7fc00000);
    } else if (magnitude >> M == 0) {
      value = ldexpf(magnitude, 1 - bias - M);
    } else {
      value = __int_as_float((magnitude << (23 - M)) + ((127 - bias) << 23));
    }
    return bits >> 15 ? -value : value;
  }

  // Rounds to nearest, ties to even. A carry out of the mantissa moves into the exponent.
  __device__ static Stored encode(double value) {
    if (value != value) return 0x7fff;
    if (value == 0) return 0;
    int exponent;
    frexp(value, &exponent);
    exponent = max(exponent - 1, 1 - bias);
    const int significand = rint(ldexp(fabs(value), M - exponent));
    const int magnitude = min(((exponent + bias - 1) << M) + significand, infinity);
    return (value < 0 ? 0x8000 : 0) | magnitude;
  }
};

template <class T>
struct Native {
  using Stored = T;
  __device__ static double decode(T value) { return value; }
  __device__ static T encode(double value) { return value; }
};

using fp16 = Narrow<5, 10>;
using bf16 = Narrow<8, 7>;
using fp32 = Native<float>;
using fp64 = Native<double>;

__device__ u64 scramble(u64 x) {
  x = (x ^ (x >> 31)) * 0x9e3779b97f4a7c15ull;
  x = (x ^ (x >> 29)) * 0xd6e8feb86659fd93ull;
  return x ^ (x >> 32);
}

// NaN if `limit` is negative, uniform in [-1, 1] if it is zero, else a whole number that is not 0.
__device__ double value_at(i64 index, i64 seed, i64 limit) {
  if (limit < 0) return __int_as_float(0x7fc00000);
  const u64 bits = scramble(scramble(seed + 1) + index);
  if (limit == 0) return (bits >> 11) * 0x1p-52 - 1;
  const double magnitude = 1 + unsigned(bits >> 32) % unsigned(limit);
  return bits & 1 ? -magnitude : magnitude;
}

__device__ i64 first_index() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ i64 grid_step() { return i64(gridDim.x) * blockDim.x; }

extern "C" __global__ void fill(OUT::Stored* data, i64 count, i64 seed, i64 limit) {
  for (i64 i = first_index(); i < count; i += grid_step()) {
    data[i] = OUT::encode(value_at(i, seed, limit));
  }
}

extern "C" __global__ void read_all(const uint4* data, i64 count, u64* sink) {
  unsigned seen = 0;
#pragma unroll 4
  for (i64 i = first_index(); i < count; i += grid_step()) {
    const uint4 word = data[i];
    seen += word.x ^ word.y ^ word.z ^ word.w;
  }
  if (seen == 0x9e3779b9u) *sink = seen;  // keeps the loads alive
}

extern "C" __global__ void checksum(const u64* data, i64 count, u64* total) {
  __shared__ u64 block_total;
  if (threadIdx.x == 0) block_total = 0;
  __syncthreads();
  u64 sum = 0;
  for (i64 i = first_index(); i < count; i += grid_step()) sum += scramble(data[i] + scramble(i));
  atomicAdd(&block_total, sum);
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(total, block_total);
}

// A sum of products that is more precise than any product of IN can be. For fp64 that takes a
// second double, which collects the exact rounding error of each step.
struct Sum {
  double high = 0, low = 0;

  __device__ void add(double a, double b) {
    if (sizeof(IN::Stored) < sizeof(double)) {
      high = fma(a, b, high);
    } else {
      const double product = __dmul_rn(a, b), sum = __dadd_rn(high, product);
      const double taken = sum - high;
      low += fma(a, b, -product) + (high - (sum - taken)) + (product - taken);
      high = sum;
    }
  }
};

constexpr int SIDE = 16;  // a block is SIDE x SIDE threads
constexpr int EACH = 4;   // a thread owns EACH x EACH outputs
constexpr int TILE = SIDE * EACH;
constexpr int DEPTH = 16;

// Loads TILE x DEPTH elements, with neighbouring threads on neighbouring addresses.
__device__ void load(double (&tile)[DEPTH][TILE + 1], const IN::Stored* data, i64 ld,
                     bool k_is_contiguous, i64 first, i64 size, i64 first_k, i64 k) {
  for (int e = threadIdx.x; e < TILE * DEPTH; e += SIDE * SIDE) {
    const int across = k_is_contiguous ? e / DEPTH : e % TILE;
    const int deep = k_is_contiguous ? e % DEPTH : e / TILE;
    const i64 i = first + across, l = first_k + deep;
    const i64 index = k_is_contiguous ? i * ld + l : l * ld + i;
    tile[deep][across] = i < size && l < k ? IN::decode(data[index]) : 0;
  }
}

__device__ double rounded(double value) { return OUT::decode(OUT::encode(value)); }

struct Report {
  u64 mismatches;
  double got, expected;
};

// Computes the product again and compares as it goes, so the reference needs no memory.
// C starts `first_c` elements into `output`, which was filled from `seed` and `limit`.
extern "C" __global__ void compare(const IN::Stored* a, const IN::Stored* b, OUT::Stored* output,
                                   i64 first_c, i64 m, i64 n, i64 k, i64 batch, i64 transa,
                                   i64 transb, i64 lda, i64 ldb, i64 ldc, i64 stride_a,
                                   i64 stride_b, i64 stride_c, i64 seed, i64 limit, double alpha,
                                   double beta, double absolute, double relative, Report* report) {
  __shared__ double a_tile[DEPTH][TILE + 1], b_tile[DEPTH][TILE + 1];
  const int x = threadIdx.x % SIDE, y = threadIdx.x / SIDE;
  const i64 tiles_m = (m + TILE - 1) / TILE, tiles_n = (n + TILE - 1) / TILE;

  for (i64 tile = blockIdx.x; tile < tiles_m * tiles_n * batch; tile += gridDim.x) {
    const i64 first_row = tile % tiles_m * TILE, first_col = tile / tiles_m % tiles_n * TILE;
    const i64 item = tile / (tiles_m * tiles_n);
    Sum sums[EACH][EACH];
    for (i64 first_k = 0; first_k < k; first_k += DEPTH) {
      load(a_tile, a + item * stride_a, lda, transa, first_row, m, first_k, k);
      load(b_tile, b + item * stride_b, ldb, !transb, first_col, n, first_k, k);
      __syncthreads();
      for (int l = 0; l < DEPTH; ++l) {
#pragma unroll
        for (int e = 0; e < EACH * EACH; ++e) {
          const int i = e % EACH, j = e / EACH;
          sums[i][j].add(a_tile[l][x + i * SIDE], b_tile[l][y + j * SIDE]);
        }
      }
      __syncthreads();
    }

    u64 mismatches = 0;
    double got = 0, expected = 0;
#pragma unroll
    for (int e = 0; e < EACH * EACH; ++e) {
      const int i = e % EACH, j = e / EACH;
      const i64 row = first_row + x + i * SIDE, col = first_col + y + j * SIDE;
      if (row >= m || col >= n) continue;
      const i64 index = first_c + item * stride_c + col * ldc + row;
      const OUT::Stored before = OUT::encode(value_at(index, seed, limit));
      const double product = alpha * (sums[i][j].high + sums[i][j].low);
      const double old = beta != 0 ? beta * OUT::decode(before) : 0, truth = product + old;
      const double value = OUT::decode(output[index]);
      // Hopper's kernels round the product and then add it to C, as a separate addition would.
      const bool exact = value == rounded(truth) || value == rounded(rounded(product) + old);
      if (!(exact || fabs(value - truth) < absolute + relative * (fabs(product) + fabs(old)))) {
        ++mismatches, got = value, expected = rounded(truth);
      }
      output[index] = before;
    }
    if (mismatches && atomicAdd(&report->mismatches, mismatches) == 0) {
      report->got = got, report->expected = expected;
    }
  }
}
