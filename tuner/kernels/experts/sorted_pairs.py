"""What plans on sorted pairs have in common: their workspace and shares, the sort and the sum."""

import math
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from tuner.core.plans.launch import Launch
from tuner.core.plans.plan import Steps
from tuner.core.plans.sharing import GRAIN, Sharing, round_up, share_size
from tuner.core.problem import Problem
from tuner.kernels.family import KernelRequest
from tuner.kernels.source import specialise

SORT_HEADER, SUM_HEADER = "experts/expert_sort.cuh", "experts/expert_sum.cuh"
MAX_ELEMENTS = 1 << 31  # of x in a share, which keeps a gathered row's offset inside 32 bits
SORT_BLOCKS = 64  # at most, since each reads every id
SUM_THREADS, TILE_BYTES, INDEX_BYTES = 128, 16, 4
PADDING_BYTES = 5 * 256  # each array in the workspace is aligned


class Layout(NamedTuple):
    """The most tiles that a routing can make, and where each array starts in the workspace."""

    most_tiles: int
    tiles: int
    sources: int
    places: int
    inner: int  # each pair's activated product
    outer: int  # each pair's second product
    end: int

    @property
    def indices(self) -> dict[str, str]:
        """Returns a product's first parameters, by which it finds its pairs."""
        return {"const Tile* tiles": at(self.tiles), "const int* sources": at(self.sources)}


def layout_of(p: Problem, width: int) -> Layout:
    pairs = p.n * p.top_k
    # Each expert leaves at most one tile's worth, less a pair, unused.
    count = (pairs + min(pairs, p.experts) * (width - 1)) // width
    rows = (p.dtype.bytes_of(pairs * x.outputs) for x in p.products)
    sizes = count * TILE_BYTES, pairs * INDEX_BYTES, pairs * INDEX_BYTES, *rows
    return Layout(count, *accumulate((round_up(size, 256) for size in sizes), initial=0))


def at(start: int) -> str:
    return f"workspace+{start}"


def _room(p: Problem, workspace_bytes: int) -> int:
    """Returns how many tokens the workspace has room for."""
    return min(max(0, workspace_bytes - PADDING_BYTES) // _token_bytes(p), MAX_ELEMENTS // p.k)


def tokens_at_once(p: Problem, workspace_bytes: int) -> int:
    """Returns the most in a share, or 0 if the default cannot run."""
    return _room(p, workspace_bytes) // GRAIN * GRAIN


def workspace_for(p: Problem, tokens: int) -> int:
    return tokens * _token_bytes(p) + PADDING_BYTES


def _token_bytes(p: Problem) -> int:
    """At worst each pair is a tile."""
    return p.top_k * (TILE_BYTES + 2 * INDEX_BYTES + p.dtype.bytes_of(p.inner + p.k))


def share_of(request: KernelRequest) -> int:
    """Returns all the tokens, or else an even share of them that the workspace holds."""
    tokens, fitting = request.problem.n, _room(request.problem, request.conditions.workspace_bytes)
    if tokens <= fitting:
        return tokens
    most = share_size(fitting, tokens)
    return most and next(Sharing(most).shares(tokens)).tokens


def in_shares(steps: Steps, share: int, tokens: int) -> Steps:
    """Has the steps of one share serve all the tokens."""
    if share == tokens:
        return steps
    summary = f"{share} tokens at a time, in {steps.summary}"
    return replace(steps, summary=summary, sharing=Sharing(share))


def sort_launch(p: Problem, width: int, *, chained: bool, overlap: bool) -> Launch:
    layout, pairs = layout_of(p, width), p.n * p.top_k
    threads = min(1024, round_up(max(pairs, 128), 32))
    slice_ = round_up(math.ceil(pairs / SORT_BLOCKS), threads)
    return specialise(
        (SORT_HEADER,),
        "ExpertSort",
        p,
        "sort the pairs into tiles",
        constants=(
            ("int", {"experts": p.experts, "top_k": p.top_k, "threads": threads}),
            ("int", {"width": width, "tiles": layout.most_tiles, "slice": slice_}),
            ("bool", {"chained": chained}),
        ),
        parameters={
            "const int* ids": "expert_ids",
            "Tile* tiles": at(layout.tiles),
            "int* sources": at(layout.sources),
            "int* places": at(layout.places),
            "int tokens": "tokens",
        },
        blocks=math.ceil(pairs / slice_),
        threads=threads,
        overlap=overlap,
    )


def sum_launch(p: Problem, layout: Layout, *, chained: bool) -> Launch:
    return specialise(
        (SUM_HEADER,),
        "ExpertSum",
        p,
        "add up each token's experts",
        constants=(
            ("int", {"top_k": p.top_k, "packs": p.k // 8, "threads": SUM_THREADS}),
            ("bool", {"chained": chained}),
        ),
        parameters={
            "const Pack* products": at(layout.outer),
            "const int* places": at(layout.places),
            "const float* weights": "expert_weights",
            "Pack* y": "c",
            "int tokens": "tokens",
        },
        blocks=math.ceil(p.n * p.k // 8 / SUM_THREADS),
        threads=SUM_THREADS,
        overlap=chained,
    )
