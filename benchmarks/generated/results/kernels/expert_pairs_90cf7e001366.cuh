// An experts layer in two launches, with no sorting: each pair is a product of one token. Two
// tokens that chose the same expert each read its weights, so this is for very few.

// Leaves each pair's activated product in `inner`.
template <class P>
struct PairsUp {
  static __device__ void run(const int* ids, int tokens, const u16* x, u16* inner,
                             const typename P::Weights::Stored* w, const u16* bias,
                             const typename Stacked<P>::Groups::Scale* scales,
                             const u8* zero_points) {
    // The second product starts only after this wait, so it can read the ids at once.
    if constexpr (P::chained) await_previous_kernel();
    const int pair = blockIdx.x / P::tile_parts, token = pair / P::top_k;
    if (token >= tokens || !is_expert<P>(ids[pair])) return;
    const auto own = Stacked<P>{w, bias, {scales, zero_points}}.of(ids[pair]);
    SmallBatch<P>::run(own.w, x + token * P::ldb, inner + pair * P::ldc, 1, 0, nullptr, own.bias, 1,
                       own.groups.scales, nullptr, own.groups.zero_points,
                       blockIdx.x % P::tile_parts);
  }
};

// A block has some rows of one token, and P::warps_k warps for each expert that it chose.
template <class P>
struct PairsDown {
  using Warp = WarpProduct<P>;
  using Out = typename P::Out;

  static_assert(P::warps_m == 1 && P::blocks_k == 1, "a block's warps all have the same rows");

  static __device__ void run(const int* ids, const float* weights, int tokens, const u16* inner,
                             u16* y, const typename P::Weights::Stored* w, const u16* bias,
                             const typename Stacked<P>::Groups::Scale* scales,
                             const u8* zero_points) {
    const int token = blockIdx.x / P::tile_parts, warp = threadIdx.x / 32;
    const int first_row = blockIdx.x % P::tile_parts * Warp::block_rows;
    const int pair = token * P::top_k + warp / P::warps_k, id = token < tokens ? ids[pair] : -1;
    __shared__ typename Warp::Partial partials[P::top_k * P::warps_k];
    __shared__ float shifts[P::top_k][Warp::block_rows], factors[P::top_k];
    const bool is_first = warp % P::warps_k == 0;
    if (is_expert<P>(id)) {
      const auto own = Stacked<P>{w, bias, {scales, zero_points}}.of(id);
      Warp product(own.w, inner + pair * P::ldb, own.groups, nullptr, 1, first_row,
                   warp % P::warps_k, 0);
      product.start(), product.await_tokens();
      const float weight = weights[pair];
      product.finish(partials[warp], 0);
      if (is_first) factors[warp / P::warps_k] = weight;
      for (int row = threadIdx.x % 32; P::bias && is_first && row < Warp::block_rows; row += 32) {
        shifts[warp / P::warps_k][row] = Out::widen(own.bias[min(first_row + row, P::m - 1)]);
      }
    } else {
      if constexpr (P::overlap) await_previous_kernel();
      if (token >= tokens) return;
      if (is_first) factors[warp / P::warps_k] = 0;
      for (int row = threadIdx.x % 32; row < Warp::block_rows; row += 32) {
        partials[warp][0][row] = 0;
        if (is_first) shifts[warp / P::warps_k][row] = 0;
      }
    }
    __syncthreads();

    for (int row = threadIdx.x; row < Warp::block_rows; row += 32 * P::top_k * P::warps_k) {
      float sum = 0;
#pragma unroll
      for (int slot = 0; slot < P::top_k; ++slot) {
        float product = 0;
#pragma unroll
        for (int part = 0; part < P::warps_k; ++part) {
          product += partials[slot * P::warps_k + part][0][row];
        }
        // Rounded as it would be if it went through the workspace.
        if (P::bias) product += shifts[slot][row];
        sum += factors[slot] * Out::widen(Out::narrow(product));
      }
      if (first_row + row < P::m) y[token * P::ldc + first_row + row] = Out::narrow(sum);
    }
  }
};
