// A product of an experts layer with no sorting: each pair is a tile of its own, in a pipeline. It
// has the bits of the sorted tiles, and saves very few tokens a launch.

#pragma once

#include "../gemm/ring.cuh"
#include "experts.cuh"

// The first product has a row of x for each token, and tells the sum where the pairs lie. The
// second has a row for each pair.
template <class P, class Product>
struct PairRings {
  static __device__ void run(const int* ids, int* places, const u16* x, u16* y,
                             const typename P::Weights::Stored* w, const u16* bias,
                             const typename Stacked<P>::Groups::Scale* scales,
                             const u8* zero_points) {
    // The second product starts only after this wait, so it can read the ids at once.
    if constexpr (P::chained && P::is_first) await_previous_kernel();
    const int pair = blockIdx.x / P::tile_parts, id = ids[pair];
    if (P::is_first && blockIdx.x % P::tile_parts == 0 && threadIdx.x == 0) {
      places[pair] = is_expert<P>(id) ? pair : -1;
    }
    if (!is_expert<P>(id)) {
      if constexpr (P::overlap) await_previous_kernel();
      return;
    }
    const auto own = Stacked<P>{w, bias, {scales, zero_points}}.of(id);
    const auto job_at = [&](u32 index) {
      return Job<P>{own.w, own.groups, own.bias}.place(index % P::tile_parts, 1);
    };
    const int row = P::is_first ? pair / P::top_k : pair;
    Product::run_jobs(job_at, x + row * P::ldb, nullptr, nullptr, y + pair * P::ldc);
  }
};
