// An experts layer's two products on tiles of sorted pairs, with both inputs in FP8.

#pragma once

#include "../gemm/fp8_outputs.cuh"
#include "tile_part.cuh"

// Gathers its rows of the rounded x, and rounds the gate's output.
template <class P, class Product>
struct RoundedUp {
  static __device__ void run(const Tile* tiles, const int* sources, const u8* x,
                             const float* x_scales, u8* y, float* y_scales, const u8* w,
                             const u16* bias, const float* scales, const u8*) {
    const TilePart part = part_of_tile<P>(tiles);
    if (!part.pairs) return;
    const auto own = Stacked<P>{w, bias, {scales}}.of(part.expert);
    Product::run(own.w, x, Fp8Outputs<P>{y, y_scales}.from(part.first), 1, 0, nullptr, own.bias,
                 part.pairs, own.groups.scales, x_scales, nullptr, part.block,
                 sources + part.first);
  }
};

template <class P, class Product>
struct RoundedDown {
  static __device__ void run(const Tile* tiles, const u8* x, const float* x_scales, u16* y,
                             const u8* w, const u16* bias, const float* scales, const u8*) {
    const TilePart part = part_of_tile<P>(tiles);
    if (!part.pairs) return;
    const auto own = Stacked<P>{w, bias, {scales}}.of(part.expert);
    Product::run(own.w, x + part.first * P::ldb, y + part.first * P::ldc, 1, 0, nullptr, own.bias,
                 part.pairs, own.groups.scales,
                 x_scales + P::Tokens::scale_index(part.first, 0, P::k), nullptr, part.block);
  }
};
