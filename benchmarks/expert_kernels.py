"""What an engine puts around Humming's products, in one Triton launch each."""

import torch
import triton
import triton.language as tl

SUM_BLOCK = 512


@triton.jit
def _sort(
    ids,
    places,
    owners,
    total,
    pairs: tl.constexpr,
    width: tl.constexpr,
    span: tl.constexpr,
    bins: tl.constexpr,
    tile_span: tl.constexpr,
):
    """A block for each expert. The spans and bins are powers of two."""
    expert, at, each = tl.program_id(0), tl.arange(0, span), tl.arange(0, bins)
    chosen = tl.load(ids + at, at < pairs, 0)
    counts = tl.histogram(chosen, bins) - tl.where(each == 0, span - pairs, 0)
    tiles = (counts + width - 1) // width
    first = tl.sum(tl.where(each < expert, tiles, 0))
    count = tl.sum(tl.where(each == expert, counts, 0))
    own = (count + width - 1) // width

    mine = (chosen == expert) & (at < pairs)
    tl.store(places + first * width + tl.cumsum(mine.to(tl.int32), 0) - 1, at, mine)
    rest = count + tl.arange(0, tile_span)
    tl.store(places + first * width + rest, pairs, rest < own * width)
    tl.store(owners + first + at, expert, at < own)
    if expert == 0:
        tl.store(total, tl.sum(tiles) * width)


def sorted_pairs(ids, experts, width):
    """Each expert's pairs, padded to whole tiles with a number that is no pair's."""
    pairs, power = ids.numel(), triton.next_power_of_2
    tiles = pairs // width + min(pairs, experts)
    places, owners, total = ids.new_empty(tiles * width), ids.new_empty(tiles), ids.new_empty(1)
    spans = max(32, power(pairs)), max(32, power(experts)), power(width)
    _sort[(experts,)](ids, places, owners, total, pairs, width, *spans, num_warps=8)
    return {"sorted_ids": places, "expert_ids": owners, "num_tokens_padded": total}


@triton.jit
def _sum(rows, weights, y, top_k: tl.constexpr, hidden: tl.constexpr, block: tl.constexpr):
    token, at = tl.program_id(0), tl.program_id(1) * block + tl.arange(0, block)
    sums = tl.zeros((block,), tl.float32)
    for slot in tl.static_range(top_k):
        pair = token * top_k + slot
        row = tl.load(rows + pair * hidden + at, at < hidden, 0)
        sums += row.to(tl.float32) * tl.load(weights + pair)
    tl.store(y + token * hidden + at, sums, at < hidden)


def weighted_sum(rows, weights):
    (tokens, top_k), hidden = weights.shape, rows.shape[1]
    y = torch.empty(tokens, hidden, device=rows.device, dtype=rows.dtype)
    _sum[tokens, triton.cdiv(hidden, SUM_BLOCK)](rows, weights, y, top_k, hidden, SUM_BLOCK)
    return y
