"""Experts at very few tokens: the pipelines of the sorted tiles, with a pair in each tile."""

from dataclasses import replace

from tuner.core.plans.launch import Launch
from tuner.core.plans.plan import Steps
from tuner.core.problem import Problem
from tuner.kernels.cards import HOPPER
from tuner.kernels.experts import pairs, rounded, sorted_pairs
from tuner.kernels.experts.products import (
    Shapes,
    one_at_a_time,
    product_launch,
    products_at,
)
from tuner.kernels.experts.ranking import SHAPES_EACH, Filling, shapes_for
from tuner.kernels.experts.sorted_pairs import at
from tuner.kernels.experts.tiles import ring_body
from tuner.kernels.family import Family, KernelRequest
from tuner.kernels.linear import pipeline
from tuner.kernels.linear.ring_shape import RingShape

_HEADER = "experts/pair_rings.cuh"
_WIDTH = 8  # the least that a pipeline has


def applies(p: Problem, architecture: int) -> bool:
    return pairs.applies(p, architecture) and not rounded.can_round(p, architecture)


def variants(request: KernelRequest) -> list[Shapes]:
    p = request.problem
    if sorted_pairs.layout_of(p, 1).end > request.conditions.workspace_bytes:
        return []
    filling = Filling(p.router.pairs(p.n) / p.router.chance_of_work(p.n), _WIDTH)
    ups, downs = (_shapes(request, x, filling) for x in products_at(p, _WIDTH))
    return [*one_at_a_time(_WIDTH, ups, downs)] if ups and downs else []


def _shapes(request: KernelRequest, product: Problem, filling: Filling) -> list[RingShape]:
    """A block knows its pair by its index, and so cannot stay for another."""
    ranked = (s for _, s in shapes_for(request, product, filling))
    return [s for s in ranked if isinstance(s, RingShape) and not s.stays][:SHAPES_EACH]


def plan(request: KernelRequest, shapes: Shapes) -> Steps:
    p, chained = request.problem, request.architecture >= HOPPER
    layout = sorted_pairs.layout_of(p, 1)

    def product(which: int, x: str, y: str) -> Launch:
        own, shape = products_at(p, _WIDTH)[which], (shapes.up, shapes.down)[which]
        body = ring_body(own, shape, "PairRings", _HEADER)
        body = body._replace(choices={**body.choices, "is_first": int(which == 0)})
        indices = {"const int* ids": "expert_ids", "int* places": at(layout.places)}
        return product_launch(
            *(p, which, shape, body),
            product=own,
            tiles=p.n * p.top_k,
            parameters=indices | {"const u16* x": x, "u16* y": y},
            chained=chained,
            overlap=chained if which else request.overlap,
            early=chained and which == 1,
            by_token=p.n > 1,
        )

    steps = (
        product(0, "b", at(layout.inner)),
        product(1, at(layout.inner), at(layout.outer)),
        sorted_pairs.sum_launch(p, layout, chained=chained),
    )
    summary = f"unsorted pairs; {shapes}"
    return Steps(family=FAMILY.name, summary=summary, steps=steps, scratch_bytes=layout.end)


FAMILY: Family[Shapes] = replace(
    pairs.FAMILY,
    name="ordered_pairs",
    headers=lambda p: (*pipeline.FAMILY.headers(p), _HEADER, sorted_pairs.SUM_HEADER),
    applies=applies,
    variants=variants,
    build=plan,
    is_invariant=True,
)
