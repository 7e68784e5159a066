// The multiplier that runs a pipeline's products on mma.sync, which every card from sm_80 has.

// Each warp brings both operands into registers. Shared memory could not feed the tensor cores if
// every MMA had a load of x to itself, so a warp's strips share each load:
//
//                unit 0     unit 1     ...
//   strip 0    | 4 sums   | 4 sums   |
//   strip 1    | 4 sums   | 4 sums   |
//
// A unit is 8 tokens. One load gives two slices of it, each the 32 bytes of k that an MMA takes.
template <class P, class Decoder, int width>
struct Warps {
  using Stage = typename Decoder::Stage;
  using Scales = typename Decoder::Scales;
  using X = Lines<P::width>;

  static constexpr bool by_warps = true, frees_late = false, by_block = scales_by_block<P>;
  static constexpr int units = width / 8, count = width / 2;
  static constexpr bool integers = P::Tokens::integers;
  static_assert(!(integers && by_block), "integer sums are scaled once");

  float sums[P::tiles * count] = {};
  int integer_sums[integers ? P::tiles * count : 1] = {};

  template <int depth, class Free>
  __device__ void multiply(Decoder* decoders, Stage& w, X* x, const Scales& scales, int k, int warp,
                           Free free) {
    if constexpr (P::Weights::scaled && !integers) {
      multiply_by_blocks(w, x, scales, warp * P::tiles);
    } else if constexpr (P::Weights::grouped) {
      multiply_decoded<depth>(decoders, w, x, k);
    } else {
      multiply_as_they_are(w, x, warp * P::tiles);
    }
    free();
  }

  __device__ void finish(const Scales& scales, int warp) {
    if constexpr (P::Weights::scaled && !by_block) {
#pragma unroll
      for (int tile = 0; tile < P::tiles; ++tile) {
        float unscaled[count], *own = sums + tile * count;
#pragma unroll
        for (int i = 0; i < count; ++i) unscaled[i] = sums_of(tile, i / 4)[i % 4], own[i] = 0;
        Decoder::template add<width, true>(own, unscaled, scales, warp * P::tiles + tile, 0);
      }
    }
  }

 private:
  using Four = typename P::Tokens::Sum[4];

  __device__ Four& sums_of(int tile, int unit) {
    if constexpr (integers) {
      return *reinterpret_cast<Four*>(integer_sums + tile * count + 4 * unit);
    } else {
      return *reinterpret_cast<Four*>(sums + tile * count + 4 * unit);
    }
  }

  // Adds the products of a unit's slices `2 * pair` and the next, with those of `a` from `first`.
  template <int slices, class SumsOf>
  static __device__ void multiply_pair(SumsOf sums_of, const u32 (&a)[P::tiles][slices][4],
                                       int first, X* x, int unit, int pair) {
    const u32 lane = threadIdx.x % 32;
    u32 b[4];
    load_words(b, x[pair / 2].at(8 * unit, lane % 8, pair % 2 * 4 + lane / 8));
#pragma unroll
    for (int i = 0; i < 2 * P::tiles; ++i) {
      const int half = i / P::tiles, tile = i % P::tiles;
      const auto& own = a[tile][first + half];
      if constexpr (P::Tokens::scaled) {
        P::Tokens::mma(sums_of(tile), own, b[2 * half], b[2 * half + 1]);
      } else {
        P::In::mma(sums_of(tile), own[0], own[1], own[2], own[3], b[2 * half], b[2 * half + 1]);
      }
    }
  }

  __device__ void multiply_units(const u32 (&a)[P::tiles][2][4], X* x, int pair) {
#pragma unroll
    for (int unit = 0; unit < units; ++unit) {
      multiply_pair([&](int tile) -> Four& { return sums_of(tile, unit); }, a, 0, x, unit, pair);
    }
  }

  __device__ void multiply_as_they_are(Stage& w, X* x, int strip) {
#pragma unroll
    for (int pair = 0; pair < P::depth / P::Tokens::in_pack / 4; ++pair) {
      u32 a[P::tiles][2][4];
#pragma unroll
      for (int i = 0; i < 2 * P::tiles; ++i) {
        Decoder::load(a[i / 2][i % 2], w, strip + i / 2, 2 * pair + i % 2);
      }
      multiply_units(a, x, pair);
    }
  }

  // A stage has no branch inside it, so that the compiler can decode between the MMAs.
  template <int depth>
  __device__ void multiply_decoded(Decoder* decoders, Stage& w, X* x, int k) {
    bool is_quick = Decoder::has_quick;
#pragma unroll
    for (int tile = 0; tile < P::tiles; ++tile) {
      decoders[tile].open(w, k);
      is_quick = is_quick && decoders[tile].is_quick;
    }
    if constexpr (Decoder::has_quick) {
      if (is_quick) return multiply_packs<depth, true>(decoders, w, x, k);
    }
    multiply_packs<depth, false>(decoders, w, x, k);
  }

  template <int depth, bool quick>
  __device__ void multiply_packs(Decoder* decoders, Stage& w, X* x, int k) {
#pragma unroll
    for (int pack = 0; pack < depth / 32; ++pack) {
      u32 a[P::tiles][2][4];
#pragma unroll
      for (int tile = 0; tile < P::tiles; ++tile) {
        typename Decoder::Both own[1];
        decoders[tile].take_up(own, w, k, pack);
        decoders[tile].template decode_words<quick>(a[tile], own, pack);
      }
      multiply_units(a, x, pack);
    }
  }

  // A block's weights stay in registers, so only one unit at a time has sums that await a scale.
  __device__ void multiply_by_blocks(Stage& w, X* x, const Scales& scales, int strip) {
    constexpr int slices = P::Tokens::scaled ? 4 : 8;
#pragma unroll
    for (int block = 0; block < Decoder::blocks; ++block) {
      u32 a[P::tiles][slices][4];
#pragma unroll
      for (int i = 0; i < P::tiles * slices; ++i) {
        const int tile = i / slices, slice = i % slices;
        if constexpr (P::Tokens::scaled) {
          Decoder::load(a[tile][slice], w, strip + tile, slices * block + slice);
        } else {
          Decoder::decode(a[tile][slice], w, strip + tile, block, slice);
        }
      }
#pragma unroll
      for (int unit = 0; unit < units; ++unit) {
        Four products[P::tiles] = {};
#pragma unroll
        for (int first = 0; first < slices; first += 2) {
          multiply_pair([&](int tile) -> Four& { return products[tile]; }, a, first, x, unit,
                        (slices * block + first) / 2);
        }
#pragma unroll
        for (int tile = 0; tile < P::tiles; ++tile) {
          Decoder::template add<8, by_block>(sums_of(tile, unit), products[tile], scales,
                                             strip + tile, block, 8 * unit);
        }
      }
    }
  }
};
