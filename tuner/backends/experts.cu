// The reference for experts layers, after probes.cu. It works on bounds: each number is a value,
// and how far from that a right plan's may lie. OUT is the type of x and of y.

#if COMPARE

struct Bounded {
  float value, reach;
};

// What some number within `reach` of `value` rounds to.
__device__ Bounded rounded_bounds(double value, double reach) {
  const double low = rounded<OUT>(value - reach), high = rounded<OUT>(value + reach);
  return {float((low + high) / 2), float((high - low) / 2)};
}

// Each pair's token of x.
extern "C" __global__ void spread_tokens(const OUT::Stored* x, Bounded* to, i64 pairs, i64 top_k,
                                         i64 k) {
  for (i64 i = first_index(); i < pairs * k; i += grid_step()) {
    to[i] = {float(OUT::decode(x[i / k / top_k * k + i % k])), 0};
  }
}

// Rounds rows to the weights' type in place. A warp takes the numbers that share a scale. Their
// largest has bounds of its own, and a number is furthest from zero where its code and its scale
// both are.
extern "C" __global__ void round_pairs(Bounded* rows, i64 pairs, i64 k, i64 shift) {
  const i64 along = scales_along(k, shift);
  for (i64 task = first_index() / 32; task < pairs * along; task += grid_step() / 32) {
    Bounded* row = rows + task / along * k;
    const i64 first = (task % along << shift) + threadIdx.x % 32;
    const i64 end = min(k, (task % along + 1) << shift);
    float least = 0x1p-100f, most = least;
    for (i64 l = first; l < end; l += 32) {
      least = fmaxf(least, fabsf(row[l].value) - row[l].reach);
      most = fmaxf(most, fabsf(row[l].value) + row[l].reach);
    }
    for (int lanes = 16; lanes; lanes /= 2) {
      least = fmaxf(least, __shfl_xor_sync(~0u, least, lanes));
      most = fmaxf(most, __shfl_xor_sync(~0u, most, lanes));
    }
    const auto upper = [=](float number) {
      const float code_by = number > 0 ? least : most, scale_by = number > 0 ? most : least;
      return code_of(number, code_by) * (scale_by / most_code);
    };
    for (i64 l = first; l < end; l += 32) {
      const Bounded own = row[l];
      const double high = upper(own.value + own.reach), low = -upper(own.reach - own.value);
      row[l] = {float((low + high) / 2), float((high - low) / 2)};
    }
  }
}

static_assert(TILE == 64, "probes.py cuts an expert's pairs into chunks of so many");

// A chunk is an expert and then TILE of its pairs, with -1 after the last. A block takes TILE rows
// for one chunk. A sum's rounding errors may reach `error` times its terms' sizes.
extern "C" __global__ void __launch_bounds__(SIDE * SIDE, 2)
    multiply_pairs(const A_TYPE::Stored* w, const A_SCALE::Stored* scales,
                   const unsigned char* zero_points, const OUT::Stored* bias, i64 row_shift,
                   i64 k_shift, i64 m, i64 k, const int* chunks, i64 count, const Bounded* inputs,
                   Bounded* sums, double error) {
  __shared__ Tile weight_tile, value_tile;
  __shared__ float reach_tile[DEPTH][TILE + 1];
  const int x = threadIdx.x % SIDE, y = threadIdx.x / SIDE * EACH;
  const i64 scales_each =
      (((m - 1) >> row_shift) + 1) * (scales_along(k, k_shift) + row_tail<A_SCALE>);
  const i64 tiles_m = (m + TILE - 1) / TILE;
  for (i64 tile = blockIdx.x; tile < count * tiles_m; tile += gridDim.x) {
    const int* pairs = chunks + tile / tiles_m * (1 + TILE) + 1;
    const i64 expert = pairs[-1], first = expert * scales_each, first_row = tile % tiles_m * TILE;
    const Scales<A_SCALE> own{scales ? scales + first : nullptr,
                              zero_points ? zero_points + first : nullptr, row_shift, k_shift, 0};
    const bool has_pairs = pairs[y] >= 0;
    double values[EACH][EACH] = {};
    float reaches[EACH][EACH] = {};
    for (i64 first_k = 0; first_k < k; first_k += DEPTH) {
#pragma unroll
      for (int e = 0; e < TILE * DEPTH; e += SIDE * SIDE) {
        const int across = (e + threadIdx.x) / DEPTH, deep = (e + threadIdx.x) % DEPTH;
        const i64 row = min(first_row + across, m - 1), l = min(first_k + deep, k - 1);
        const double number = element<A_TYPE>(w, (expert * m + row) * k + l);
        const Bounded input = inputs[max(pairs[across], 0) * k + l];
        const double weight = own.apply<A_TYPE>(number, row, l, k);
        weight_tile[0][deep][across] = first_k + deep < k ? weight : 0;
        value_tile[0][deep][across] = input.value;
        reach_tile[deep][across] = input.reach + float(error) * (fabsf(input.value) + input.reach);
      }
      __syncthreads();
#pragma unroll 2
      for (int l = 0; l < DEPTH && has_pairs; ++l) {
#pragma unroll
        for (int e = 0; e < EACH * EACH; ++e) {
          const int i = e % EACH, j = e / EACH;
          const double weight = weight_tile[0][l][x + i * SIDE];
          values[j][i] += weight * value_tile[0][l][y + j];
          reaches[j][i] += fabsf(weight) * reach_tile[l][y + j];
        }
      }
      __syncthreads();
    }
#pragma unroll
    for (int e = 0; e < EACH * EACH; ++e) {
      const int i = e % EACH, j = e / EACH;
      const i64 row = first_row + x + i * SIDE, pair = pairs[y + j];
      if (row >= m || pair < 0) continue;
      const double shift = bias ? OUT::decode(bias[expert * m + row]) : 0;
      sums[pair * m + row] = {float(values[j][i] + shift), reaches[j][i]};
    }
  }
}

// No gate's slope exceeds 1.25. One in fp32 is good to a few bits of it, of the sizes that it
// meets.
extern "C" __global__ void gate_pairs(const Bounded* sums, Bounded* to, i64 pairs, i64 inner,
                                      i64 activation, double limit) {
  const Judge judge{activation, limit, 1};
  for (i64 i = first_index(); i < pairs * inner; i += grid_step()) {
    if (activation == relu2) {
      const double most = fmax(0.0, double(sums[i].value) + sums[i].reach);
      to[i] =
          rounded_bounds(judge.finish(sums[i].value), most * (2 * sums[i].reach + 0x1p-21 * most));
      continue;
    }
    const Bounded gate = sums[i / inner * 2 * inner + i % inner];
    const Bounded up = sums[i / inner * 2 * inner + inner + i % inner];
    const double size = fabs(gate.value), other = fabs(up.value) + up.reach + 1;
    const double reach = (1.25 * gate.reach + 0x1p-20 * size) * other + up.reach * size;
    to[i] = rounded_bounds(judge.finish(gate.value, up.value), reach);
  }
}

extern "C" __global__ void add_pairs(const Bounded* sums, const int* ids, const float* weights,
                                     Bounded* y, i64 tokens, i64 top_k, i64 experts, i64 k) {
  for (i64 i = first_index(); i < tokens * k; i += grid_step()) {
    double value = 0, reach = 0;
    for (i64 pair = i / k * top_k; pair < (i / k + 1) * top_k; ++pair) {
      if (ids[pair] < 0 || ids[pair] >= experts) continue;
      const Bounded sum = sums[pair * k + i % k];
      const Bounded product = rounded_bounds(sum.value, sum.reach + 0x1p-22 * fabs(sum.value));
      value += double(weights[pair]) * product.value;
      reach += fabs(weights[pair]) * (product.reach + 0x1p-23 * top_k * fabs(product.value));
    }
    y[i] = rounded_bounds(value, reach);
  }
}

// Leaves NaN in the output.
extern "C" __global__ void compare_bounds(OUT::Stored* y, const Bounded* bounds, i64 count,
                                          Report* report) {
  for (i64 i = first_index(); i < count; i += grid_step()) {
    const double got = OUT::decode(y[i]);
    y[i] = OUT::encode(value_at(i, 0, -1));
    if (fabs(got - bounds[i].value) <= bounds[i].reach * (1 + 0x1p-10)) continue;
    if (atomicAdd(&report->mismatches, 1ull) == 0)
      report->got = got, report->expected = bounds[i].value;
  }
}

#endif
