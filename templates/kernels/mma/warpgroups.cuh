// The multiplier that runs a pipeline's products on Hopper's wgmma. A multiplier has:
//   sums        for each slab, a lane's four for each 8 tokens, as pipeline.cuh draws them
//   multiply    adds a stage's products to them, and calls `free` once a stage has been read
//   frees_late  whether that is the stage before, since products are still running on this one
//   finish      ends all products, after which the sums may be read

#pragma once

#include "../formats/formats.cuh"
#include "../ptx/wgmma.cuh"

// Four warps multiply 64 rows together. They read x from the stage. They read the weights there too
// if the decoder can `locate` them, and else from the registers that it decodes them into.
template <class P, class Decoder>
struct Warpgroups {
  using In = typename P::In;
  using Stage = typename Decoder::Stage;
  using Scales = typename Decoder::Scales;

  static constexpr bool scaled = P::Weights::scaled, by_block = scales_by_block<P>;
  static constexpr bool frees_late = !scaled;
  static constexpr int count = P::width / 2, slab_warps = P::rows / P::slabs / 16;
  static_assert(P::slabs == 1 || scaled, "only products by blocks have slabs");

  float sums[P::slabs][count] = {}, unscaled[scaled ? count : 1] = {};

  template <class Free>
  __device__ void multiply(Decoder& decoder, Stage& w, const void* x, const Scales& scales, int k,
                           int warp, Free free) {
    see_copies();
    if constexpr (scaled) {
      multiply_by_blocks(w, Operand(x), scales, warp), free();
    } else if constexpr (P::Weights::grouped) {
      multiply_decoded(decoder, w, Operand(x), k, free);
    } else {
      multiply_in_place(Operand(&w), Operand(x), warp / 4), free();
    }
  }

  __device__ void finish(const Scales& scales, int warp) {
    if constexpr (!scaled) {
      await_last_products(sums[0]);
    } else if constexpr (!by_block) {
#pragma unroll
      for (int slab = 0; slab < P::slabs; ++slab) {
#pragma unroll
        for (int i = 0; i < count; ++i) unscaled[i] = sums[slab][i], sums[slab][i] = 0;
        Decoder::template add<true>(sums[slab], unscaled, scales, warp + slab * slab_warps, 0);
      }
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
    for (int slice = 0; slice < P::depth / 16; ++slice) {
      start_product<In, P::width, Decoder::transposed>(sums[0], w + Decoder::locate(group, slice),
                                                       slice_of(x, slice));
    }
    close_products(), await_earlier_products();
  }

  // One batch of packs is decoded while the last is multiplied, so two are in registers at a time.
  template <class Free>
  __device__ void multiply_decoded(Decoder& decoder, Stage& w, Operand x, int k, Free free) {
    constexpr int packs = P::depth / 32, batch = P::width > 64 || packs == 2 ? 1 : 2;
    static_assert(packs >= 2 * batch, "a stage's only batch would be overwritten while it runs");
    u32 a[batch][2][4];
#pragma unroll
    for (int pack = 0; pack < packs; ++pack) {
      decoder.decode(a[pack % batch], w, k, pack);
      if ((pack + 1) % batch) continue;
      open_products();
#pragma unroll
      for (int i = 0; i < 2 * batch; ++i) {
        const int slice = 2 * (pack + 1 - batch) + i;
        start_product<In, P::width, true>(sums[0], a[i / 2][i % 2], slice_of(x, slice));
      }
      close_products(), await_earlier_products();
      if (pack < batch) free();
    }
  }

  // Scales apply to finished products, so none is in flight from one block of k to the next.
  // Having the groups start theirs in turn gains nothing.
  __device__ void multiply_by_blocks(const Stage& w, Operand x, const Scales& scales, int warp) {
#pragma unroll
    for (int i = 0; i < Decoder::blocks * P::slabs; ++i) {
      const int block = i / P::slabs, slab = i % P::slabs;
      start_block(w, x, warp + slab * slab_warps, block);
      await_products(unscaled);
      Decoder::template add<by_block>(sums[slab], unscaled, scales, warp + slab * slab_warps,
                                      block);
    }
    __syncwarp();
  }

  template <int slice = 0>
  __device__ void start_block(const Stage& w, Operand x, int warp, int block) {
    constexpr int slices = P::Tokens::scaled ? 4 : 8;
    const Operand tokens = slice_of(x, slices * block + slice);
    if constexpr (P::Tokens::scaled) {
      if (slice == 0) open_products();
      const Operand weights = Operand(&w) + Decoder::locate(warp / 4, 4 * block + slice);
      start_fp8_product<P::width, slice != 0>(unscaled, weights, tokens);
      if (slice == 3) close_products();
    } else {
      u32 a[4];
      Decoder::decode(a, w, warp, block, slice);
      open_products();
      start_product<In, P::width, slice != 0>(unscaled, a, tokens);
      close_products();
    }
    if constexpr (slice + 1 < slices) start_block<slice + 1>(w, x, warp, block);
  }
};
