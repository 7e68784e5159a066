"""Experts in two launches, for very few tokens."""

import math
from dataclasses import replace

from tuner.core.plans.plan import Steps
from tuner.core.plans.sharing import round_up
from tuner.core.problem import Problem
from tuner.kernels.cards import FIRST_ARCHITECTURE, HOPPER, SM_REGISTERS
from tuner.kernels.experts.products import (
    Body,
    Shapes,
    crossed,
    one_at_a_time,
    product_launch,
    products_at,
)
from tuner.kernels.family import Family, KernelRequest, varied
from tuner.kernels.linear import small_batch
from tuner.kernels.linear.small_batch import Shape

_HEADER = "experts/expert_pairs.cuh"
# Sorting pays once the pairs outnumber the experts that they reach by this much.
MOST_REREADS, MAX_TOKENS = 1.5, 16
SHAPES_EACH = 14  # that are tried for each product


def applies(p: Problem, architecture: int) -> bool:
    few = p.n <= MAX_TOKENS and p.router.pairs(p.n) <= MOST_REREADS * p.router.touched(p.n)
    return few and architecture >= FIRST_ARCHITECTURE


def variants(request: KernelRequest) -> list[Shapes]:
    p, card = request.problem, request.card
    if _inner_bytes(p) > request.conditions.workspace_bytes:
        return []
    # Blocks and warps whose pair is another GPU's have nothing to do, so the costs leave them out.
    pairs, slots = (round(p.router.pairs(n) / p.router.chance_of_work(n)) for n in (p.n, 1))
    up, down = (replace(x, m=x.m * pairs, ldc=x.ldc * pairs) for x in products_at(p, 1))
    ups = small_batch.ranked_shapes(up, card, FIRST_ARCHITECTURE)
    # Its blocks are those of a linear layer whose warps along m each have an expert of their own.
    shapes = (s for s in small_batch.valid_shapes(down, FIRST_ARCHITECTURE) if _fits(p, down, s))
    costs = ((small_batch.predict_us(down, card, s._replace(warps_m=slots)), s) for s in shapes)
    downs = varied(costs, kin=lambda s: (s.fold, s.tiles))
    return [*one_at_a_time(1, ups[:SHAPES_EACH], downs[:SHAPES_EACH])] if downs else []


def _fits(p: Problem, down: Problem, s: Shape) -> bool:
    warps = p.top_k * s.warps_k
    registers = SM_REGISTERS // (128 * math.ceil(warps / 4))
    return s.warps_m == 1 and warps <= 32 and s.registers(down) <= registers


def plan(request: KernelRequest, shapes: Shapes) -> Steps:
    p, chained = request.problem, request.architecture >= HOPPER
    ids, tokens = {"const int* ids": "expert_ids"}, {"int tokens": "tokens"}

    def body(struct: str, shape: Shape, copies: int) -> Body:
        threads = 32 * shape.warps * copies
        return Body(struct, FAMILY.headers(p), shape._asdict(), {"threads": threads})

    up = product_launch(
        *(p, 0, shapes.up, body("PairsUp", shapes.up, 1)),
        product=products_at(p, 1)[0],
        tiles=p.n * p.top_k,
        parameters=ids | tokens | {"const u16* x": "b", "u16* inner": "workspace"},
        chained=chained,
        overlap=request.overlap,
        early=request.overlap,
        by_token=p.n > 1,
    )
    weights = {"const float* weights": "expert_weights"}
    down = product_launch(
        *(p, 1, shapes.down, body("PairsDown", shapes.down, p.top_k)),
        product=products_at(p, 1)[1],
        tiles=p.n,
        parameters=ids | weights | tokens | {"const u16* inner": "workspace", "u16* y": "c"},
        chained=chained,
        overlap=chained,
        early=chained,
        by_token=p.n > 1,
    )
    summary = f"unsorted pairs; {shapes}"
    return Steps(
        family=FAMILY.name, summary=summary, steps=(up, down), scratch_bytes=_inner_bytes(p)
    )


def _inner_bytes(p: Problem) -> int:
    return round_up(p.dtype.bytes_of(p.n * p.top_k * p.inner), 256)


FAMILY: Family[Shapes] = Family(
    name="expert_pairs",
    headers=lambda p: (*small_batch.FAMILY.headers(p), _HEADER),
    applies=applies,
    variants=variants,
    build=plan,
    crossed=crossed,
    for_experts=True,
)
