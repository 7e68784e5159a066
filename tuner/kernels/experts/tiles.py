"""Experts in four launches: sort the pairs into tiles, run each product on those, and add up.

With one fixed shape, and no overlap, this is an experts layer's default.
"""

import math
from dataclasses import replace
from functools import cache
from itertools import accumulate

from tuner.core.errors import PlanError
from tuner.core.plans.launch import Launch
from tuner.core.plans.plan import Steps
from tuner.core.plans.sharing import GRAIN, Sharing, round_up, share_size
from tuner.core.problem import Problem
from tuner.kernels.experts.products import Shapes, crossed, product_launch
from tuner.kernels.experts.ranking import ranked
from tuner.kernels.family import Family, KernelRequest
from tuner.kernels.linear import pipeline, small_batch
from tuner.kernels.linear.small_batch import Shape
from tuner.kernels.source import FIRST_ARCHITECTURE, HOPPER, specialise

_SORT, _TILES, _SUM = (f"experts/expert_{x}.cuh" for x in ("sort", "tiles", "sum"))
# A launch has blocks for the most tokens of a share, and so the default's shares are small.
DEFAULT_TOKENS, DEFAULT_WIDTH = 1024, 32
DEFAULT_SHAPE = Shape(fold=1, tiles=4, warps_m=2, warps_k=2, blocks_k=1, depth=1)
MAX_ELEMENTS = 1 << 31  # of x in a share, which keeps a gathered row's offset inside 32 bits
SUM_THREADS, TILE_BYTES, INDEX_BYTES = 128, 16, 4
PADDING_BYTES = 5 * 256  # each array in the workspace is aligned


def default_plan(p: Problem, workspace_bytes: int) -> Steps:
    """The plan serves any token count. Raises `PlanError` if the workspace is too small."""
    return _default_plan(replace(p, n=DEFAULT_TOKENS), workspace_bytes)


@cache
def _default_plan(p: Problem, workspace_bytes: int) -> Steps:
    if not (tokens := share_size(room(p, workspace_bytes), p.n)):
        least = f"{GRAIN} tokens, which take {math.ceil(workspace_for(p, GRAIN) / 1024)}KiB"
        raise PlanError(f"the workspace is too small for the products of {least}")
    shapes = Shapes(DEFAULT_WIDTH, DEFAULT_SHAPE, DEFAULT_SHAPE)
    steps = _steps(replace(p, n=tokens), shapes, chained=False, overlap=False)
    return replace(steps, family="default", sharing=Sharing(tokens))


def variants(request: KernelRequest) -> list[Shapes]:
    tokens = _share(request)
    return ranked(replace(request, problem=replace(request.problem, n=tokens))) if tokens else []


def plan(request: KernelRequest, shapes: Shapes) -> Steps:
    tokens, chained = _share(request), request.architecture >= HOPPER
    steps = _steps(replace(request.problem, n=tokens), shapes, chained, request.overlap)
    if tokens == request.problem.n:
        return steps
    summary = f"{tokens} tokens at a time, in {steps.summary}"
    return replace(steps, summary=summary, sharing=Sharing(tokens))


def _share(request: KernelRequest) -> int:
    """Returns all the tokens, or else an even share of them that the workspace holds."""
    tokens, fitting = request.problem.n, room(request.problem, request.conditions.workspace_bytes)
    if tokens <= fitting or not (most := share_size(fitting, tokens)):
        return tokens * (tokens <= fitting)
    return next(Sharing(most).shares(tokens)).tokens


def room(p: Problem, workspace_bytes: int) -> int:
    """Returns how many tokens the workspace has room for."""
    return min(max(0, workspace_bytes - PADDING_BYTES) // _token_bytes(p), MAX_ELEMENTS // p.k)


def workspace_for(p: Problem, tokens: int) -> int:
    return tokens * _token_bytes(p) + PADDING_BYTES


def _token_bytes(p: Problem) -> int:
    """At worst each pair is a tile."""
    return p.top_k * (TILE_BYTES + 2 * INDEX_BYTES + p.dtype.bytes_of(p.m // 2 + p.k))


def _steps(p: Problem, shapes: Shapes, chained: bool, overlap: bool) -> Steps:
    pairs, width = p.n * p.top_k, shapes.width
    # Each expert leaves at most one tile's worth, less a pair, unused.
    count = (pairs + min(pairs, p.experts) * (width - 1)) // width
    rows = (p.dtype.bytes_of(pairs * x.outputs) for x in p.products)
    sizes = count * TILE_BYTES, pairs * INDEX_BYTES, pairs * INDEX_BYTES, *rows
    *starts, end = accumulate((round_up(size, 256) for size in sizes), initial=0)
    tiles, sources, places, inner, outer = (f"workspace+{start}" for start in starts)

    def product(which: int, x: str, y: str) -> Launch:
        parameters = {"const Tile* tiles": tiles, "const int* sources": sources}
        return product_launch(
            *(p, which, shapes[1 + which], "ExpertTiles", _TILES),  # type: ignore[arg-type]
            width=width,
            tiles=count,
            parameters=parameters | {"const u16* x": x, "u16* y": y},
            chained=chained,
            overlap=chained,
            early=chained and which == 1,
            gathers=which == 0,
        )

    threads = min(1024, round_up(max(pairs, 128), 32))
    sort = specialise(
        (_SORT,),
        "ExpertSort",
        p,
        "sort the pairs into tiles",
        constants=(
            ("int", {"experts": p.experts, "top_k": p.top_k, "threads": threads}),
            *(("int", {"width": width, "tiles": count}), ("bool", {"chained": chained})),
        ),
        parameters={
            "const int* ids": "expert_ids",
            "Tile* tiles": tiles,
            "int* sources": sources,
            "int* places": places,
            "int tokens": "tokens",
        },
        blocks=1,
        threads=threads,
        overlap=overlap,
    )
    add = specialise(
        (_SUM,),
        "ExpertSum",
        p,
        "add up each token's experts",
        constants=(
            ("int", {"top_k": p.top_k, "packs": p.k // 8, "threads": SUM_THREADS}),
            ("bool", {"chained": chained}),
        ),
        parameters={
            "const Pack* products": outer,
            "const int* places": places,
            "const float* weights": "expert_weights",
            "Pack* y": "c",
            "int tokens": "tokens",
        },
        blocks=math.ceil(p.n * p.k // 8 / SUM_THREADS),
        threads=SUM_THREADS,
        overlap=chained,
    )
    steps = sort, product(0, "b", inner), product(1, inner, outer), add
    summary = f"tiles of {width}; {shapes}"
    return Steps(family=FAMILY.name, summary=summary, steps=steps, scratch_bytes=end)


FAMILY: Family[Shapes] = Family(
    name="expert_tiles",
    headers=lambda p: (
        *small_batch.FAMILY.headers(p),
        *pipeline.FAMILY.headers(p),
        _SORT,
        _TILES,
        _SUM,
    ),
    applies=lambda _, architecture: architecture >= FIRST_ARCHITECTURE,
    variants=variants,
    build=plan,
    crossed=crossed,
    for_experts=True,
)
