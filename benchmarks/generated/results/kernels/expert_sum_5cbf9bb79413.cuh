// Adds up each token's sorted pairs, times their weights, in the order in which it chose them.
// A thread takes a pack of outputs.
template <class P>
struct ExpertSum {
  using Out = typename P::Out;

  static __device__ void run(const Pack* products, const int* places, const float* weights, Pack* y,
                             int tokens) {
    if constexpr (P::chained) await_previous_kernel();
    const u32 i = blockIdx.x * P::threads + threadIdx.x, token = i / P::packs;
    if (token >= tokens) return;
    float sums[8] = {};
#pragma unroll
    for (int slot = 0; slot < P::top_k; ++slot) {
      const int pair = token * P::top_k + slot, place = places[pair];
      // With no branch, all the loads are in flight at once.
      const Pack pack = place < 0 ? Pack{} : products[i64(place) * P::packs + i % P::packs];
      const float weight = place < 0 ? 0 : weights[pair];
#pragma unroll
      for (int j = 0; j < 8; ++j) sums[j] += weight * Out::widen(pack.pair[j / 2] >> j % 2 * 16);
    }
    Pack pack;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      pack.pair[j] = Out::narrow(sums[2 * j]) | u32(Out::narrow(sums[2 * j + 1])) << 16;
    }
    y[i] = pack;
  }
};
