"""As `tiles`, but the inputs of both products are rounded to the weights' type, FP8 or int8.

x is rounded once, in a launch of its own, as a linear layer of its format would have it. The first
product rounds the gate's output, by blocks of 128 in every format, since no block has a whole row.
"""

from dataclasses import replace

from tuner.core.plans.launch import Launch
from tuner.core.plans.plan import Steps
from tuner.core.problem import Problem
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
from tuner.kernels.linear import byte_tiles
from tuner.kernels.linear.byte_tiles import GROUP, TileShape
from tuner.kernels.prologues.byte_inputs import (
    INPUTS_HEADER,
    can_stage,
    in_bytes,
    stage,
    type_in_words,
)

_HEADER = "experts/rounded_tiles.cuh"
_BLOCK = 128
# With fewer pairs for each expert, widening the weights is hidden behind reading them.
MIN_LOAD = 8
# An expert's last tile may have half the work of the others. With few tiles for each, some blocks
# that stay would get all the full ones.
MIN_TILES_TO_STAY = 4


def applies(p: Problem, architecture: int) -> bool:
    return p.router.load(p.n) >= MIN_LOAD and can_round(p, architecture)


def can_round(p: Problem, architecture: int) -> bool:
    """Under `batch_invariant`, experts that can round do so at every count."""
    fits = p.quantize_inputs and can_stage(p, architecture) and p.inner % 16 == 0
    return fits and all(byte_tiles.applies(x, architecture) for x in byte_products(p, GROUP))


def byte_products(p: Problem, width: int) -> list[Problem]:
    return [*map(in_bytes, products_at(p, width))]


def up_rows(p: Problem) -> int:
    """The first product's block has the rows of the outputs that share a scale."""
    return p.epilogue.rows(_BLOCK)


def variants(request: KernelRequest) -> list[Shapes]:
    """The widths take turns. The narrow one is tried only while it holds an expert's pairs."""
    if not (tokens := share_of(request)):
        return []
    load = request.problem.router.load(tokens)
    widths = (2 * GROUP, GROUP) if 2 * load <= GROUP else (2 * GROUP,)
    # With a few pairs, only smaller blocks give every SM some of the second product.
    downs = (256, 128) if load >= MIN_LOAD else (256, 128, 64)
    return in_turns(
        one_at_a_time(x, _shapes(x, load, up_rows(request.problem)), _shapes(x, load, *downs))
        for x in (widths if load >= MIN_LOAD else (GROUP,))
    )


def _shapes(width: int, load: float, *rows: int) -> list[TileShape]:
    shapes = [byte_tiles.filling(x, width) for x in rows]
    if load >= MIN_TILES_TO_STAY * width:
        shapes.append(shapes[0]._replace(stays=1))
    return shapes


def plan(request: KernelRequest, shapes: Shapes) -> Steps:
    p, width = replace(request.problem, n=share_of(request)), shapes.width
    layout = layout_of(p, width)
    # The rounded x is done with before the second product writes, so it takes that one's place.
    x = stage(p, overlap=True, start=layout.outer)
    inner = at(layout.inner), at(layout.inner + p.n * p.top_k * p.inner)

    def product(which: int, parameters: dict[str, str]) -> Launch:
        shape = (shapes.up, shapes.down)[which]
        body = Body(
            "RoundedTiles",
            (*format_headers(p), _HEADER),
            byte_tiles.constants_of(shape, rounds_y=which == 0),
            byte_tiles.launch_of(shape),
            shape.stays * request.card.sm_count,
        )
        return product_launch(
            *(p, which, shape, body),
            product=byte_products(p, width)[which],
            tiles=layout.most_tiles,
            parameters=layout.indices | parameters,
            chained=True,
            overlap=True,
            early=True,
            gathers=which == 0,
            x_format=f"{p.quantization.rounded_type}<1, {_BLOCK}>" if which else "",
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
    summary = f"{type_in_words(p)} tiles of {width}, with x rounded; {shapes}"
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
