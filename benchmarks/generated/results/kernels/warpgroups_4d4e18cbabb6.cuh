// The multiplier that runs a pipeline's products on Hopper's wgmma.

// Four warps multiply 64 rows together. They read x from the stage. They read the weights there too
// if the decoder can `locate` them, and else from the registers that it decodes them into.
template <class P, class Decoder, int width>
struct Warpgroups {
  using In = typename P::In;
  using Stage = typename Decoder::Stage;
  using Scales = typename Decoder::Scales;

  static constexpr bool scaled = P::Weights::scaled, by_block = scales_by_block<P>;
  static constexpr bool integers = P::Tokens::integers, in_blocks = scaled && !integers;
  static constexpr bool by_warps = false, frees_late = !in_blocks;
  static constexpr int count = width / 2;
  // With few sums there are registers to run a stage's second block while the first is scaled.
  static constexpr int in_flight = P::Tokens::scaled && P::depth == 256 && P::width <= 64 ? 2 : 1;
  static_assert(!(integers && by_block), "integer sums are scaled once");
  static_assert(P::tiles == 1, "a warp has 16 of a product's 64 rows");

  float sums[count] = {}, unscaled[in_flight][in_blocks ? count : 1] = {};
  int integer_sums[integers ? count : 1] = {};

  template <int depth, class Free>
  __device__ void multiply(Decoder* decoder, Stage& w, const void* x, const Scales& scales, int k,
                           int warp, Free free) {
    see_copies();
    if constexpr (in_blocks) {
      multiply_by_blocks(w, Operand(x), scales, warp), free();
    } else if constexpr (P::Weights::grouped) {
      multiply_decoded<depth>(*decoder, w, Operand(x), k, free);
    } else {
      multiply_in_place(Operand(&w), Operand(x), warp / 4), free();
    }
  }

  __device__ void finish(const Scales& scales, int warp) {
    if constexpr (!scaled) {
      await_last_products(sums);
    } else if constexpr (integers) {
      await_products<0>(integer_sums);
      Decoder::template add<width, true>(sums, integer_sums, scales, warp, 0);
    } else if constexpr (!by_block) {
#pragma unroll
      for (int i = 0; i < count; ++i) unscaled[0][i] = sums[i], sums[i] = 0;
      Decoder::template add<width, true>(sums, unscaled[0], scales, warp, 0);
    }
  }

 private:
  // A slice is the 32 bytes of each token that one product takes.
  static __device__ Operand slice_of(Operand x, int slice) {
    return x + (slice / 4 * P::width * 128 + slice % 4 * 32);
  }

  __device__ void multiply_in_place(Operand w, Operand x, int group) {
    open_products();
#pragma unroll
    for (int slice = 0; slice < P::depth / P::Tokens::in_pack / 2; ++slice) {
      const Operand weights = w + Decoder::locate(group, slice), tokens = slice_of(x, slice);
      if constexpr (integers) {
        start_byte_product<width, true>(integer_sums, weights, tokens);
      } else {
        start_product<In, width, Decoder::transposed>(sums, weights, tokens);
      }
    }
    close_products(), await_earlier_products();
  }

  // One batch of packs is decoded while the last is multiplied, so two are in registers at a time.
  template <int depth, class Free>
  __device__ void multiply_decoded(Decoder& decoder, Stage& w, Operand x, int k, Free free) {
    constexpr int packs = P::depth / 32, batch = P::width > 64 || packs == 2 ? 1 : 2;
    static_assert(packs >= 2 * batch, "a stage's only batch would be overwritten while it runs");
#pragma unroll
    for (int first = 0; first < depth / 32; first += batch) {
      u32 a[2 * batch][4];
      decoder.decode(a, w, k, first);
      open_products();
#pragma unroll
      for (int i = 0; i < 2 * batch; ++i) {
        start_product<In, width, true>(sums, a[i], slice_of(x, 2 * first + i));
      }
      close_products(), await_earlier_products();
      if (first == 0) free();
    }
  }

  // Scales apply to finished products, so none is in flight from one stage to the next.
  __device__ void multiply_by_blocks(const Stage& w, Operand x, const Scales& scales, int warp) {
    if constexpr (in_flight > 1) start_block(w, x, warp, 0);
#pragma unroll
    for (int block = 0; block < Decoder::blocks; ++block) {
      const int next = block + in_flight - 1;
      auto& product = unscaled[block % in_flight];
      if (next < Decoder::blocks) start_block(w, x, warp, next);
      if (block < next && next < Decoder::blocks) {
        await_products<1>(product);
      } else {
        await_products<0>(product);
      }
      Decoder::template add<width, by_block>(sums, product, scales, warp, block);
    }
  }

  template <int slice = 0>
  __device__ void start_block(const Stage& w, Operand x, int warp, int block) {
    constexpr int slices = P::Tokens::scaled ? 4 : 8;
    const Operand tokens = slice_of(x, slices * block + slice);
    float* product = unscaled[block % in_flight];
    if constexpr (P::Tokens::scaled) {
      if (slice == 0) open_products();
      const Operand weights = Operand(&w) + Decoder::locate(warp / 4, 4 * block + slice);
      start_byte_product<width, slice != 0>(product, weights, tokens);
      if (slice == 3) close_products();
    } else {
      u32 a[4];
      Decoder::decode(a, w, warp, block, slice);
      open_products();
      start_product<In, width, slice != 0>(product, a, tokens);
      close_products();
    }
    if constexpr (slice + 1 < slices) start_block<slice + 1>(w, x, warp, block);
  }
};
