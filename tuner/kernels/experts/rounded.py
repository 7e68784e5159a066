"""Experts on FP8 tensor cores: as `tiles`, but the inputs of both products are rounded to FP8.

x is rounded once, in a launch of its own, as a linear layer of its format would have it. The first
product rounds the gate's output, by blocks of 128 in either format, since no block has a whole row.
"""

from dataclasses import replace

from tuner.core.plans.launch import Launch
from tuner.core.plans.plan import Steps
from tuner.core.problem import Problem
from tuner.formats.fp8 import FP8_BLOCK
from tuner.kernels.experts import sorted_pairs
from tuner.kernels.experts.products import (
    Body,
    Shapes,
    crossed,
    one_at_a_time,
    product_launch,
    products_at,
)
from tuner.kernels.experts.sorted_pairs import at, in_shares, layout_of, share_of
from tuner.kernels.family import Family, KernelRequest, in_turns
from tuner.kernels.formats import format_headers
from tuner.kernels.linear import fp8_tiles
from tuner.kernels.linear.fp8_tiles import GROUP, TileShape
from tuner.kernels.prologues.fp8_inputs import INPUTS_HEADER, can_stage, in_fp8, stage

_HEADER = "experts/rounded_tiles.cuh"
# With fewer pairs for each expert, widening the weights is hidden behind reading them.
MIN_LOAD = 8
# The first product's block has the gate rows and the up rows of the 128 outputs that share a scale.
UP_ROWS = 256
# An expert's last tile may have half the work of the others. With few tiles for each, some blocks
# that stay would get all the full ones.
MIN_TILES_TO_STAY = 4


def applies(p: Problem, architecture: int) -> bool:
    fits = p.quantize_inputs and can_stage(p, architecture) and p.m // 2 % 16 == 0
    if not fits or p.n * p.top_k < MIN_LOAD * p.experts:
        return False
    return all(fp8_tiles.applies(x, architecture) for x in fp8_products(p, GROUP))


def fp8_products(p: Problem, width: int) -> tuple[Problem, Problem]:
    """The second is given as by block, since that says how its x and its scales lie."""
    up, down = map(in_fp8, products_at(p, width))
    return up, replace(down, quantization=FP8_BLOCK)


def variants(request: KernelRequest) -> list[Shapes]:
    """The widths take turns. The narrow one is tried only while it holds an expert's pairs."""
    if not (tokens := share_of(request)):
        return []
    load = tokens * request.problem.top_k / request.problem.experts
    widths = (2 * GROUP, GROUP) if 2 * load <= GROUP else (2 * GROUP,)
    return in_turns(
        one_at_a_time(x, _shapes(x, load, UP_ROWS), _shapes(x, load, 256, 128)) for x in widths
    )


def _shapes(width: int, load: float, *rows: int) -> list[TileShape]:
    shapes = [fp8_tiles.filling(x, width) for x in rows]
    if load >= MIN_TILES_TO_STAY * width:
        shapes.append(shapes[0]._replace(stays=1))
    return shapes


def plan(request: KernelRequest, shapes: Shapes) -> Steps:
    p, width = replace(request.problem, n=share_of(request)), shapes.width
    layout = layout_of(p, width)
    # The rounded x is done with before the second product writes, so it takes that one's place.
    x = stage(p, overlap=True, start=layout.outer)
    inner = at(layout.inner), at(layout.inner + p.n * p.top_k * p.m // 2)

    def product(which: int, parameters: dict[str, str]) -> Launch:
        shape = (shapes.up, shapes.down)[which]
        body = Body(
            "RoundedTiles",
            (*format_headers(p), _HEADER),
            fp8_tiles.constants_of(shape, rounds_y=which == 0),
            fp8_tiles.launch_of(shape),
            shape.stays * request.card.sm_count,
        )
        return product_launch(
            *(p, which, shape, body),
            product=fp8_products(p, width)[which],
            tiles=layout.most_tiles,
            parameters=layout.indices | parameters,
            chained=True,
            overlap=True,
            early=True,
            gathers=which == 0,
        )

    up = {"const u8* x": x.x, "const float* x_scales": x.x_scales}
    up |= {"u8* y": inner[0], "float* y_scales": inner[1]}
    down = {"const u8* x": inner[0], "const float* x_scales": inner[1]}
    down |= {"u16* y": at(layout.outer), "float* y_scales": inner[1]}
    launches = (
        sorted_pairs.sort_launch(p, width, chained=True, overlap=request.overlap),
        # The first product starts only once this has waited for the sort, so it can read the tiles.
        *x.steps,
        product(0, up),
        product(1, down),
        sorted_pairs.sum_launch(p, layout, chained=True),
    )
    summary = f"FP8 tiles of {width}, with x rounded; {shapes}"
    end = max(layout.end, x.end)
    steps = Steps(family=FAMILY.name, summary=summary, steps=launches, scratch_bytes=end)
    return in_shares(steps, p.n, request.problem.n)


FAMILY: Family[Shapes] = Family(
    name="rounded_experts",
    headers=lambda p: (
        *format_headers(p),
        sorted_pairs.SORT_HEADER,
        INPUTS_HEADER,
        _HEADER,
        sorted_pairs.SUM_HEADER,
    ),
    applies=applies,
    needs="wgmma, which only sm_90 has",
    variants=variants,
    build=plan,
    crossed=crossed,
    for_experts=True,
)
