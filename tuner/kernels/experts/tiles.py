"""Experts in four launches: sort the pairs into tiles, run each product on those, and add up.

With one fixed shape, and no overlap, this is an experts layer's default.
"""

import math
from dataclasses import replace
from functools import cache

from tuner.core.errors import PlanError
from tuner.core.plans.launch import Launch
from tuner.core.plans.plan import Steps
from tuner.core.plans.sharing import GRAIN, Sharing, default_share
from tuner.core.problem import Problem
from tuner.kernels.cards import FIRST_ARCHITECTURE, HOPPER
from tuner.kernels.experts import sorted_pairs
from tuner.kernels.experts.products import Body, Shapes, crossed, product_launch, products_at
from tuner.kernels.experts.ranking import ranked
from tuner.kernels.experts.sorted_pairs import at, in_shares, share_of, workspace_for
from tuner.kernels.family import Family, KernelRequest
from tuner.kernels.linear import pipeline, small_batch
from tuner.kernels.linear.ring_shape import RingShape
from tuner.kernels.linear.small_batch import Shape

_HEADER, _RINGS_HEADER = "experts/expert_tiles.cuh", "experts/expert_rings.cuh"
DEFAULT_WIDTH = 32
DEFAULT_SHAPE = Shape(fold=1, tiles=4, warps_m=2, warps_k=2, blocks_k=1, depth=1)


def default_plan(p: Problem, workspace_bytes: int) -> Steps:
    """The plan serves any token count. Raises `PlanError` if the workspace is too small."""
    return _default_plan(replace(p.any_call, n=default_share(p.n)), workspace_bytes)


@cache
def _default_plan(p: Problem, workspace_bytes: int) -> Steps:
    if not (tokens := min(sorted_pairs.tokens_at_once(p, workspace_bytes), p.n)):
        least = f"{GRAIN} tokens, which take {math.ceil(workspace_for(p, GRAIN) / 1024)}KiB"
        raise PlanError(f"the workspace is too small for the products of {least}")
    shapes = Shapes(DEFAULT_WIDTH, DEFAULT_SHAPE, DEFAULT_SHAPE)
    steps = _steps(replace(p, n=tokens), shapes, chained=False, overlap=False)
    return replace(steps, family="default", sharing=Sharing(tokens))


def variants(request: KernelRequest) -> list[Shapes]:
    tokens = share_of(request)
    return ranked(replace(request, problem=replace(request.problem, n=tokens))) if tokens else []


def plan(request: KernelRequest, shapes: Shapes) -> Steps:
    tokens, chained = share_of(request), request.architecture >= HOPPER
    share = replace(request.problem, n=tokens)
    steps = _steps(share, shapes, chained, request.overlap, request.card.sm_count)
    return in_shares(steps, tokens, request.problem.n)


def _body(product: Problem, s: Shape | RingShape, sm_count: int) -> Body:
    if isinstance(s, Shape):
        headers = (*small_batch.FAMILY.headers(product), _HEADER)
        return Body("ExpertTiles", headers, s._asdict(), {"threads": 32 * s.warps})
    return ring_body(product, s, "ExpertRings", _RINGS_HEADER)._replace(staying=s.stays * sm_count)


def ring_body(product: Problem, s: RingShape, struct: str, header: str) -> Body:
    """The struct takes the whole pipeline as its one argument."""
    launch = pipeline.launch_of(product, s)
    launch["slots"] = [f"Pipeline<P, {', '.join(launch['slots'])}>"]
    headers = (*pipeline.headers_of(product, s), header)
    return Body(struct, headers, pipeline.choices_of(product, s), launch)


def _steps(p: Problem, shapes: Shapes, chained: bool, overlap: bool, sm_count: int = 0) -> Steps:
    width, layout = shapes.width, sorted_pairs.layout_of(p, shapes.width)

    def product(which: int, x: str, y: str) -> Launch:
        own, shape = products_at(p, width)[which], (shapes.up, shapes.down)[which]
        return product_launch(
            *(p, which, shape, _body(own, shape, sm_count)),
            product=own,
            tiles=layout.most_tiles,
            parameters=layout.indices | {"const u16* x": x, "u16* y": y},
            chained=chained,
            overlap=chained,
            early=chained and which == 1,
            gathers=which == 0,
        )

    steps = (
        sorted_pairs.sort_launch(p, width, chained=chained, overlap=overlap),
        product(0, "b", at(layout.inner)),
        product(1, at(layout.inner), at(layout.outer)),
        sorted_pairs.sum_launch(p, layout, chained=chained),
    )
    summary = f"tiles of {width}; {shapes}"
    return Steps(family=FAMILY.name, summary=summary, steps=steps, scratch_bytes=layout.end)


FAMILY: Family[Shapes] = Family(
    name="expert_tiles",
    headers=lambda p: (
        *small_batch.FAMILY.headers(p),
        *pipeline.FAMILY.headers(p),
        sorted_pairs.SORT_HEADER,
        _HEADER,
        _RINGS_HEADER,
        sorted_pairs.SUM_HEADER,
    ),
    applies=lambda _, architecture: architecture >= FIRST_ARCHITECTURE,
    variants=variants,
    build=plan,
    crossed=crossed,
    for_experts=True,
)
