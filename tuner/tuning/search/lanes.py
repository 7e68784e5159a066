"""Walks an algorithm's valid plans, most promising first, without listing them all."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from tuner.core.plans.plan import NO_REDUCTION, REDUCE_IN_ACCUMULATOR, Lt
from tuner.core.plans.space import Algorithm, Card, Space
from tuner.core.problem import Problem
from tuner.tuning.search.cost import predict_us

SPLITS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 32, 48, 64)
# A shallower slice of K cannot pay for its share of the reduction.
MIN_SLICE = 128
# Splits of one tile differ little, so a few stand for the rest until the tile leads.
SPLITS_PER_TILE = 3
MAX_OPTIONS = 160
# Some algorithms list millions of combinations and accept none, so an unbroken run of refusals
# ends the walk. A refusal costs about 10 µs.
PATIENCE = 1500
# Stands in for the size of a tile that the library does not describe.
UNKNOWN_TILE = (64, 64)


@dataclass(frozen=True)
class Tiling:
    """The plans that share a tile, stages and split, and differ only in their custom option."""

    predicted_us: float
    plans: list[Lt]


def splits(problem: Problem) -> list[int]:
    return [split for split in SPLITS if problem.k // split >= MIN_SLICE]


def with_split(plan: Lt, split_k: int) -> Lt:
    """Partial sums are only ever added in the accumulator's type."""
    reduction = NO_REDUCTION if split_k == 1 else REDUCE_IN_ACCUMULATOR
    return replace(plan, split_k=split_k, reduction=reduction)


def lanes(
    problem: Problem, card: Card, space: Space, algorithm: Algorithm
) -> list[Iterator[Tiling]]:
    """Split and unsplit plans are walked apart, since the model compares them poorly."""
    choices = [[1]]
    # One without tiles has only its options to explore. Refining splits the best of them.
    if algorithm.splits_k and any(algorithm.tiles.values()):
        choices.append(splits(problem))
    return [_walk(problem, card, space, algorithm, split_ks) for split_ks in choices]


def _walk(
    problem: Problem, card: Card, space: Space, algorithm: Algorithm, split_ks: list[int]
) -> Iterator[Tiling]:
    ranked = []
    for tile, size in algorithm.tiles.items():
        costs = [(predict_us(problem, card, size or UNKNOWN_TILE, s), tile, s) for s in split_ks]
        ranked += sorted(costs)[:SPLITS_PER_TILE]

    # No capability says whether it wants a cluster shape, so both are tried until one fits.
    clusters = [0] + [id_ for id_, size in algorithm.clusters.items() if size == (1, 1)]
    options = range(min(algorithm.options, MAX_OPTIONS))
    refusals = 0
    for (predicted, tile, split_k), stages in product(sorted(ranked), algorithm.stages):
        base = with_split(Lt(algo=algorithm.algo, tile=tile, stages=stages), split_k)
        for cluster in clusters:
            plans = (replace(base, cluster=cluster, option=option) for option in options)
            if accepted := [plan for plan in plans if space.accepts(plan)]:
                clusters, refusals = [cluster], 0
                yield Tiling(predicted, accepted)
                break
            refusals += len(options)
        if refusals > PATIENCE:
            return
