"""Experts on FP8 tensor cores: as `tiles`, but the inputs of both products are rounded to FP8.

x is rounded once, in a launch of its own, as a linear layer of its format would have it. The first
product rounds the gate's output, by blocks of 128 in either format, since no block has a whole row.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

from tuner.core.plans.launch import Launch
from tuner.core.plans.plan import Steps
from tuner.core.plans.space import Card
from tuner.core.problem import Problem
from tuner.formats.fp8 import FP8_BLOCK
from tuner.kernels.experts import sorted_pairs
from tuner.kernels.experts.products import (
    Shapes,
    crossed,
    one_at_a_time,
    product_launch,
    products_at,
)
from tuner.kernels.experts.ranking import tile_counts
from tuner.kernels.experts.sorted_pairs import at, in_shares, layout_of, share_of
from tuner.kernels.family import Family, KernelRequest, varied
from tuner.kernels.linear import pipeline
from tuner.kernels.linear.pipeline import RingShape
from tuner.kernels.prologues.fp8_inputs import INPUTS_HEADER, can_stage, in_fp8, stage

_HEADER = "experts/rounded_tiles.cuh"
# With fewer pairs for each expert, widening the weights is hidden behind reading them.
MIN_LOAD = 8
# A block of the first product has the gate rows and the up rows of the 128 that share a scale.
UP_ROWS, MAX_WIDTH = 256, 128
BLOCKS = (64, 1), (128, 1), (128, 2), (192, 1), (256, 1), (256, 2)  # rows, and slabs
WIDTHS_TRIED, SHAPES_EACH = 2, 8
# Wide tiles wait for L2, which gives about this many times what DRAM does.
L2_SPEED = 1.8


def applies(p: Problem, architecture: int) -> bool:
    fits = p.quantize_inputs and can_stage(p, architecture) and p.m // 2 % 16 == 0
    if not fits or p.n * p.top_k < MIN_LOAD * p.experts:
        return False
    return all(pipeline.applies(x, architecture) for x in fp8_products(p, MAX_WIDTH))


def fp8_products(p: Problem, width: int) -> tuple[Problem, Problem]:
    """The second is given as by block, since that says how its x and its scales lie."""
    up, down = map(in_fp8, products_at(p, width))
    return up, replace(down, quantization=FP8_BLOCK)


def variants(request: KernelRequest) -> list[Shapes]:
    """The best few widths take turns, so that a short list has some of each."""
    if not (tokens := share_of(request)):
        return []
    p, options = replace(request.problem, n=tokens), []
    for width, tiles in tile_counts(p, MAX_WIDTH).items():
        up, down = fp8_products(p, width)
        ups = _ranked(up, request.card, tiles, UP_ROWS)
        downs = _ranked(down, request.card, tiles)
        if ups and downs:
            cost = _cost(up, request.card, tiles, ups[0]) + _cost(
                down, request.card, tiles, downs[0]
            )
            options.append((cost, width, [*one_at_a_time(width, ups, downs)]))
    best = (plans for *_, plans in sorted(options)[:WIDTHS_TRIED])
    return [x for x in itertools.chain(*itertools.zip_longest(*best)) if x]


def shapes_of(product: Problem, rows: int = 0) -> Iterator[RingShape]:
    """Yields the pipelines that take a whole tile, with so many rows or else with any."""
    for (own_rows, slabs), depth in itertools.product(BLOCKS, pipeline.DEPTHS[8]):
        if rows in (0, own_rows):
            bare = RingShape(own_rows, product.n, 1, depth, 0, slabs)
            yield from pipeline.with_stages(product, bare, overlap=False)


def _ranked(product: Problem, card: Card, tiles: float, rows: int = 0) -> list[RingShape]:
    costs = ((_cost(product, card, tiles, s), s) for s in shapes_of(product, rows))
    return varied(costs, kin=lambda s: (s.rows, s.slabs))[:SHAPES_EACH]


def _cost(product: Problem, card: Card, tiles: float, s: RingShape) -> float:
    """Predicts as for one linear layer with all the tiles' rows."""
    rows = s.rows * round(math.ceil(product.m / s.rows) * tiles)
    whole = replace(product, m=rows, ldc=rows)
    from_l2 = s.blocks(whole) * product.k * (s.rows + s.width) / (L2_SPEED * card.bytes_per_us)
    return math.hypot(pipeline.predict_us(whole, card, s), from_l2)


def plan(request: KernelRequest, shapes: Shapes) -> Steps:
    p, width = replace(request.problem, n=share_of(request)), shapes.width
    layout = layout_of(p, width)
    # The rounded x is done with before the second product writes, so it takes that one's place.
    x = stage(p, overlap=True, start=layout.outer)
    inner = at(layout.inner), at(layout.inner + p.n * p.top_k * p.m // 2)

    def product(which: int, struct: str, parameters: dict[str, str]) -> Launch:
        return product_launch(
            *(p, which, shapes[1 + which], struct, _HEADER),  # type: ignore[arg-type]
            product=fp8_products(p, width)[which],
            tiles=layout.most_tiles,
            parameters={"const Tile* tiles": at(layout.tiles)} | parameters,
            chained=True,
            overlap=True,
            early=True,
            gathers=which == 0,
        )

    up = {"const int* sources": at(layout.sources)}
    up |= {"const u8* x": x.x, "const float* x_scales": x.x_scales}
    up |= {"u8* y": inner[0], "float* y_scales": inner[1]}
    down = {"const u8* x": inner[0], "const float* x_scales": inner[1], "u16* y": at(layout.outer)}
    launches = (
        sorted_pairs.sort_launch(p, width, chained=True, overlap=request.overlap),
        # The first product starts only once this has waited for the sort, so it can read the tiles.
        *x.steps,
        product(0, "RoundedUp", up),
        product(1, "RoundedDown", down),
        sorted_pairs.sum_launch(p, layout, chained=True),
    )
    summary = f"FP8 tiles of {width}, with x rounded; {shapes}"
    end = max(layout.end, x.end)
    steps = Steps(family=FAMILY.name, summary=summary, steps=launches, scratch_bytes=end)
    return in_shares(steps, p.n, request.problem.n)


FAMILY: Family[Shapes] = Family(
    name="rounded_experts",
    headers=lambda p: (
        *pipeline.FAMILY.headers(p),
        sorted_pairs.SORT_HEADER,
        INPUTS_HEADER,
        _HEADER,
        sorted_pairs.SUM_HEADER,
    ),
    applies=applies,
    variants=variants,
    build=plan,
    crossed=crossed,
    for_experts=True,
)
