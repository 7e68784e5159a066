// The kernels that fill operands and check products. They include no header and call no library,
// so that they compile wherever CuPy does and share no fault with the library under test.
// A_TYPE, B_TYPE, OUT, ADDEND, BIAS and A_SCALE are defined on the command line, from formats.cu.
// PARTS is 2 for complex numbers, and otherwise 1.

__device__ u64 scramble(u64 x) {
  x = (x ^ (x >> 31)) * 0x9e3779b97f4a7c15ull;
  x = (x ^ (x >> 29)) * 0xd6e8feb86659fd93ull;
  return x ^ (x >> 32);
}

// NaN if `limit` is negative, uniform in [-1, 1] if it is zero, else a whole number that is not 0.
__device__ double value_at(i64 index, i64 seed, i64 limit) {
  if (limit < 0) return __int_as_float(0x7fc00000);
  if (limit == 0 && OUT::whole) limit = 127;
  const u64 bits = scramble(scramble(seed + 1) + index);
  if (limit == 0) return (bits >> 11) * 0x1p-52 - 1;
  const double magnitude = 1 + unsigned(bits >> 32) % unsigned(limit);
  return bits & 1 ? -magnitude : magnitude;
}

__device__ i64 first_index() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ i64 grid_step() { return i64(gridDim.x) * blockDim.x; }

// How many scales a row has, if each is for 2^shift values of k.
__device__ i64 scales_along(i64 k, i64 shift) { return ((k - 1) >> shift) + 1; }

#if !COMPARE

extern "C" __global__ void fill(OUT::Stored* data, i64 count, i64 seed, i64 limit, double unit) {
  for (i64 i = first_index(); i < count; i += grid_step()) {
    data[i] = OUT::encode(unit * value_at(i, seed, limit));
  }
}

// They lie `pitch` bytes apart, at any alignment.
extern "C" __global__ void fill_scales(unsigned char* scales, i64 count, i64 pitch, i64 seed,
                                       i64 limit, double most) {
  for (i64 i = first_index(); i < count; i += grid_step()) {
    const double drawn = fabs(value_at(i, seed, limit ? 4 : 0));
    const auto scale = OUT::encode(most * (limit ? ldexp(2.0, -int(drawn)) : (1 + drawn) / 2));
    memcpy(scales + i * pitch, &scale, sizeof scale);
  }
}

extern "C" __global__ void fill_bytes(unsigned char* data, i64 count, i64 seed, i64 first,
                                      i64 choices) {
  for (i64 i = first_index(); i < count; i += grid_step()) {
    data[i] = first + unsigned(scramble(scramble(seed + 1) + i) >> 32) % unsigned(choices);
  }
}

extern "C" __global__ void scale_tokens(OUT::Stored* x, const float* scales, i64 n, i64 k, i64 ld,
                                        i64 shift, i64 peak) {
  for (i64 i = first_index(); i < n * k; i += grid_step()) {
    const i64 token = i / k, l = i % k, start = l / 128 * 128, length = min(k - start, 128ll);
    const bool is_peak = peak && scramble(token * k + start) % length == l - start;
    const double value = is_peak ? peak : OUT::decode(x[token * ld + l]);
    x[token * ld + l] = OUT::encode(value * scales[token * scales_along(k, shift) + (l >> shift)]);
  }
}

extern "C" __global__ void find_largest(const OUT::Stored* x, float* largest, i64 n, i64 k, i64 ld,
                                        i64 shift) {
  const i64 along = scales_along(k, shift);
  for (i64 i = first_index(); i < n * along; i += grid_step()) {
    double most = 0x1p-100;
    for (i64 l = i % along << shift; l < min(k, (i % along + 1) << shift); ++l) {
      most = fmax(most, fabs(OUT::decode(x[i / along * ld + l])));
    }
    largest[i] = most;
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

#else

// A sum of products that is more precise than any product of the inputs can be. For fp64 that takes
// a second double, which collects the exact rounding error of each step.
struct Sum {
  double high = 0, low = 0;

  __device__ void add(double a, double b) {
    if (sizeof(B_TYPE::Stored) < sizeof(double)) {
      high = fma(a, b, high);
    } else {
      const double product = __dmul_rn(a, b), sum = __dadd_rn(high, product);
      const double taken = sum - high;
      low += fma(a, b, -product) + (high - (sum - taken)) + (product - taken);
      high = sum;
    }
  }
};

constexpr int SIDE = 16;         // a block is SIDE x SIDE threads
constexpr int EACH = 4 / PARTS;  // a thread owns EACH x EACH outputs
constexpr int TILE = SIDE * EACH;
constexpr int DEPTH = 16;
using Tile = double[PARTS][DEPTH][TILE + 1];

enum Op { plain, transpose, conjugate };
enum Activation { none, relu, gelu, relu2, swiglu, geglu, clamped_swiglu };

template <class Format>
__device__ double rounded(double value) {
  return Format::decode(Format::encode(value));
}

// Where x is rounded to the weights' type, its largest number becomes this.
constexpr float most_code = A_TYPE::whole ? 127 : 448;

__device__ double code_of(float number, float largest) {
  const float factor = most_code / largest;
  if (A_TYPE::whole) return fmax(-127.0, fmin(rint(double(number) * factor), 127.0));
  return rounded<fp8_e4m3_format>(number * factor);
}

// A matrix's scales, if it has any. Where it `rounds`, each is in its place the largest of its
// numbers, which are yet to be rounded.
template <class Scale>
struct Scales {
  const typename Scale::Stored* values;
  const unsigned char* zero_points;
  i64 row_shift, k_shift, rounds;

  template <class Format>
  __device__ double apply(double number, i64 row, i64 l, i64 k) const {
    if (!values) return number;
    const i64 along = scales_along(k, k_shift),
              first = (row >> row_shift) * (along + row_tail<Scale>);
    const i64 index = first + (l >> k_shift);
    const float value = Scale::decode(values[index]);
    if constexpr (row_tail<Scale> > 0) {
      float of_row;
      memcpy(&of_row, values + first + along, sizeof of_row);
      return number * value * of_row;
    }
    if (const int zero = usual_zero_point<Format>; zero >= 0) {
      // A weight is what a dequantised checkpoint would hold.
      return rounded<B_TYPE>((number - (zero_points ? zero_points[index] : zero)) * value);
    }
    if (!rounds) return number * value;
    return code_of(number, value) * (value / most_code);
  }
};

// Loads TILE x DEPTH elements, with neighbouring threads on neighbouring addresses. With a gate,
// the tile's second half has the rows that lie `size` after those of its first.
template <class Format, class Scale>
__device__ void load(Tile& tile, const typename Format::Stored* data, Scales<Scale> scales, i64 ld,
                     bool k_is_contiguous, bool conjugated, i64 first, i64 size, i64 first_k, i64 k,
                     bool gated = false) {
  for (int e = threadIdx.x; e < TILE * DEPTH; e += SIDE * SIDE) {
    const int across = k_is_contiguous ? e / DEPTH : e % TILE;
    const int deep = k_is_contiguous ? e % DEPTH : e / TILE;
    const bool up = gated && across >= TILE / 2;
    const i64 i = first + across - up * (TILE / 2), row = i + up * size, l = first_k + deep;
    const i64 index = k_is_contiguous ? row * ld + l : l * ld + row;
    for (int part = 0; part < PARTS; ++part) {
      double value = 0;
      if (i < size && l < k) {
        value =
            scales.template apply<Format>(element<Format>(data, PARTS * index + part), row, l, k);
      }
      tile[part][deep][across] = part && conjugated ? -value : value;
    }
  }
}

// The real or the imaginary part of a product.
__device__ double times(double real, double imaginary, const double (&x)[PARTS], int part) {
  return real * x[part] + (PARTS == 1 ? 0 : (part ? imaginary : -imaginary) * x[PARTS - 1 - part]);
}

__device__ double gelu_of(double x) {
  return x * (0.5 + 0.5 * tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)));
}

struct Judge {
  i64 activation;
  double limit, scale, absolute, relative;

  __device__ double finish(double sum) const {
    if (activation == relu || activation == relu2) sum = fmax(sum, 0.0);
    if (activation == relu2) sum *= sum;
    return scale * (activation == gelu ? gelu_of(sum) : sum);
  }

  __device__ double finish(double gate, double up) const {
    if (limit > 0) gate = fmin(gate, limit), up = fmax(fmin(up, limit), -limit);
    if (activation == geglu) return gelu_of(gate) * up;
    if (activation == swiglu) return gate / (1 + exp(-gate)) * up;
    gate = fmin(gate, 7.0);
    return gate / (1 + exp(-1.702 * gate)) * (fmax(fmin(up, 7.0), -7.0) + 1);
  }

  // A gate's inputs are as they are, or rounded before the bias is added, or after, or both. No
  // gate's slope exceeds 1.25, which bounds what their errors can grow to.
  __device__ bool allows_gated(double value, const double (&product)[2],
                               const double (&bias)[2]) const {
#pragma unroll 1
    for (int way = 0; way < 4; ++way) {
      double input[2], error[2];
      for (int i = 0; i < 2; ++i) {
        input[i] = (way & 2 ? rounded<OUT>(product[i]) : product[i]) + bias[i];
        if (way & 1) input[i] = rounded<OUT>(input[i]);
        error[i] = absolute + relative * (fabs(product[i]) + fabs(bias[i]));
      }
      const double truth = finish(input[0], input[1]);
      const double slack =
          1.25 * error[0] * (fabs(input[1]) + error[1] + 1) + error[1] * fabs(input[0]);
      if (rounded<OUT>(truth - slack) <= value && value <= rounded<OUT>(truth + slack)) return true;
    }
    return false;
  }

  // Hopper's kernels may round the product and then add C or the bias, as separate additions would.
  // The bits of `way` say which is added first, and whether each addition starts with a rounding.
  __device__ bool allows(double value, double product, double old, double bias) const {
    const double slack = scale * (absolute + relative * (fabs(product) + fabs(old) + fabs(bias)));
#pragma unroll 1
    for (int way = 0; way < 8; ++way) {
      const double first = way & 4 ? old : bias, second = way & 4 ? bias : old;
      double sum = product;
      if (first != 0) sum = (way & 1 ? rounded<ADDEND>(sum) : sum) + first;
      if (second != 0) sum = (way & 2 ? rounded<ADDEND>(sum) : sum) + second;
      const double truth = finish(sum);
      if (rounded<OUT>(truth - slack) <= value && value <= rounded<OUT>(truth + slack)) return true;
    }
    return false;
  }
};

struct Report {
  u64 mismatches;
  double got, expected;
};

// Computes the product again and compares as it goes, so the reference needs no memory.
// C starts `first_c` elements into `output`, which was filled from `seed` and `limit`. With no
// `residual`, beta scales what the output held.
extern "C" __global__ void compare(
    const A_TYPE::Stored* a, const B_TYPE::Stored* b, OUT::Stored* output, const BIAS::Stored* bias,
    const ADDEND::Stored* residual, i64 first_c, i64 m, i64 n, i64 k, i64 batch, i64 transa,
    i64 transb, i64 lda, i64 ldb, i64 ldc, i64 stride_a, i64 stride_b, i64 stride_c, i64 activation,
    double gate_limit, const A_SCALE::Stored* a_scales, const float* b_scales,
    const unsigned char* zero_points, i64 row_shift, i64 k_shift, i64 rounds_b, i64 seed, i64 limit,
    double alpha, double alpha_imaginary, double beta, double beta_imaginary, double scale,
    double absolute, double relative, Report* report) {
  __shared__ Tile a_tile, b_tile;
  const Judge judge{activation, gate_limit, scale, absolute, relative};
  const Scales<A_SCALE> of_a{a_scales, zero_points, row_shift, k_shift, 0};
  const Scales<fp32_format> of_b{b_scales, nullptr, 0, k_shift, rounds_b};
  const int x = threadIdx.x % SIDE, y = threadIdx.x / SIDE;
  const bool gated = activation >= swiglu;
  const i64 rows = gated ? m / 2 : m, tile_rows = gated ? TILE / 2 : TILE;
  const i64 tiles_m = (rows + tile_rows - 1) / tile_rows, tiles_n = (n + TILE - 1) / TILE;

  for (i64 tile = blockIdx.x; tile < tiles_m * tiles_n * batch; tile += gridDim.x) {
    const i64 first_row = tile % tiles_m * tile_rows, first_col = tile / tiles_m % tiles_n * TILE;
    const i64 item = tile / (tiles_m * tiles_n);
    Sum sums[EACH * EACH][PARTS];
    for (i64 first_k = 0; first_k < k; first_k += DEPTH) {
      load<A_TYPE>(a_tile, a + PARTS * item * stride_a, of_a, lda, transa != plain,
                   transa == conjugate, first_row, rows, first_k, k, gated);
      load<B_TYPE>(b_tile, b + PARTS * item * stride_b, of_b, ldb, transb == plain,
                   transb == conjugate, first_col, n, first_k, k);
      __syncthreads();
#pragma unroll 2
      for (int l = 0; l < DEPTH; ++l) {
#pragma unroll
        for (int e = 0; e < EACH * EACH * PARTS * PARTS; ++e) {
          const int p = e % PARTS, q = e / PARTS % PARTS, own = e / (PARTS * PARTS);
          const double left = a_tile[p][l][x + own % EACH * SIDE];
          sums[own][p ^ q].add(p && q ? -left : left, b_tile[q][l][y + own / EACH * SIDE]);
        }
      }
      __syncthreads();
    }

    // The sums leave their registers, so that the rest need not be unrolled, and compiles quickly.
    double totals[EACH * EACH][PARTS];
#pragma unroll
    for (int e = 0; e < EACH * EACH * PARTS; ++e) {
      totals[e / PARTS][e % PARTS] =
          sums[e / PARTS][e % PARTS].high + sums[e / PARTS][e % PARTS].low;
    }
    u64 mismatches = 0;
    double got = 0, expected = 0;
#pragma unroll 1
    for (int own = 0; own < EACH * EACH; ++own) {
      const i64 row = first_row + x + own % EACH * SIDE, col = first_col + y + own / EACH * SIDE;
      if (row >= min(rows, first_row + tile_rows) || col >= n) continue;
      const i64 index = PARTS * (item * stride_c + col * ldc + row), at = PARTS * first_c + index;
      double added[PARTS], values[PARTS];
      for (int part = 0; part < PARTS; ++part) {
        const OUT::Stored before = OUT::encode(value_at(at + part, seed, limit));
        added[part] = residual ? ADDEND::decode(residual[index + part]) : OUT::decode(before);
        values[part] = OUT::decode(output[at + part]);
        output[at + part] = before;
      }
      bool wrong = false;
      if (gated) {
        const double product[2] = {alpha * totals[own][0], alpha * totals[own + EACH / 2][0]};
        const double shift[2] = {bias ? BIAS::decode(bias[row]) : 0,
                                 bias ? BIAS::decode(bias[rows + row]) : 0};
        if ((wrong = !judge.allows_gated(values[0], product, shift))) {
          got = values[0];
          expected = rounded<OUT>(judge.finish(product[0] + shift[0], product[1] + shift[1]));
        }
      }
      for (int part = 0; part < PARTS && !gated; ++part) {
        const double product = times(alpha, alpha_imaginary, totals[own], part);
        const double old = beta != 0 ? times(beta, beta_imaginary, added, part) : 0;
        const double shift = bias ? BIAS::decode(bias[PARTS * row + part]) : 0;
        if (judge.allows(values[part], product, old, shift)) continue;
        wrong = true, got = values[part];
        expected = rounded<OUT>(judge.finish(product + old + shift));
      }
      mismatches += wrong;
    }
    if (mismatches && atomicAdd(&report->mismatches, mismatches) == 0) {
      report->got = got, report->expected = expected;
    }
  }
}

#endif
