// What the kernels of an experts layer share. A pair is a token and one of the experts it chose.

template <class P>
__device__ inline bool is_expert(int id) {
  return u32(id) < P::experts;
}

// Every expert's arrays for one product, each stacked, or with `of` just one expert's.
template <class P>
struct Stacked {
  using Groups = typename P::Weights::Groups;

  const typename P::Weights::Stored* w;
  const u16* bias;
  Groups groups;

  __device__ Stacked of(i64 expert) const {
    return {w + expert * P::stored_weights, P::bias ? bias + expert * P::m : nullptr,
            P::stored_scales ? groups + expert * P::stored_scales : Groups{}};
  }
};

// Sorted by expert, an expert's pairs are shared evenly among as few tiles as hold them. Each of
// those has this same entry. The entries past the last tile have no pairs.
struct alignas(16) Tile {
  int expert, first_tile, first_pair, pairs;
};
