"""Chooses which of a library's thousands of plans to time: sample tilings, then refine leaders."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product

from tuner.core.plans.plan import Lt, Plan
from tuner.core.plans.space import Algorithm, Card, Space
from tuner.core.problem import Problem
from tuner.core.results.result import Effort, Result
from tuner.tuning.search.cost import predict_us
from tuner.tuning.search.lanes import UNKNOWN_TILE, Tiling, lanes, splits, with_split
from tuner.tuning.search.retile import heirs
from tuner.tuning.search.rounds import fastest_first


@dataclass(frozen=True)
class LibraryBreadth:
    samples: int  # tilings timed from every lane, to learn how it compares with the model
    tilings: int  # further tilings, from whichever lane promises most
    leaders: int  # tilings that are refined
    solutions: int  # from a library that lists its plans whole, and says nothing of their tiles


# Counts, not seconds, so that a slow host searches as far as a fast one.
BREADTH = {
    Effort.QUICK: LibraryBreadth(samples=1, tilings=12, leaders=3, solutions=128),
    Effort.NORMAL: LibraryBreadth(samples=1, tilings=24, leaders=4, solutions=2048),
    Effort.EXHAUSTIVE: LibraryBreadth(samples=16, tilings=2000, leaders=100, solutions=65536),
}
HEURISTICS = 8
# Refining has not been seen to make up more than this.
LEADER_MARGIN = 1.3
# A cluster rounds the grid up to a multiple of its shape, which may add a wave.
CLUSTER_MARGIN = 1.15
# Options are varied together with the cluster only where there are few.
FEW_OPTIONS = 16


@dataclass
class _Lane:
    tilings: Iterator[Tiling]
    head: Tiling | None = None
    scale: float = math.inf  # the best ratio of measured to predicted time so far

    @property
    def promise(self) -> float:
        return self.head.predicted_us * self.scale if self.head else math.inf


@dataclass
class Explorer:
    problem: Problem
    card: Card
    space: Space
    screen: Callable[[Plan], float]  # microseconds, or infinity for a plan that failed
    out_of_time: Callable[[], bool] = lambda: False
    times: dict[Plan, float] = field(default_factory=dict)

    def explore(
        self,
        seeds: Iterable[Plan],
        effort: Effort,
        similar: Collection[Result] = (),
        stay_near: bool = False,
    ) -> list[Plan]:
        """Returns every plan that ran, fastest first, then any seeds that had no turn.

        With `stay_near` it samples no tilings, provided that `similar` has some to offer.
        """
        breadth = BREADTH[effort]
        algorithms = {algorithm.algo: algorithm for algorithm in self.space.algorithms()}
        # With little workspace the library suggests plans that its own check then refuses, and
        # generated code would not run those.
        seeds = [seed for seed in seeds if not isinstance(seed, Lt) or self.space.accepts(seed)]
        inherited = (x for each in similar for x in heirs(each, algorithms, self.problem.n))
        if known := [x for x in inherited if isinstance(x, Lt) and self.space.accepts(x)]:
            seeds += known
            if effort is not Effort.EXHAUSTIVE:
                breadth = replace(breadth, tilings=breadth.tilings // 2)
        for seed in seeds:
            self._time(seed)
        for plan in self.space.solutions(breadth.solutions):
            self._time(plan)
        if not (stay_near and known):
            self._sample(algorithms.values(), breadth)
        refined: set[tuple[int, int, int]] = set()
        while len(refined) < breadth.leaders and (leader := self._leader(refined)):
            refined.add(_tiling_of(leader))
            if leader.algo in algorithms:
                self._refine(leader, algorithms[leader.algo])
        return [*fastest_first(self.times), *(seed for seed in seeds if seed not in self.times)]

    def _sample(self, algorithms: Iterable[Algorithm], breadth: LibraryBreadth) -> None:
        # Those with most tiles hold most winners, so they go first in case time runs out.
        walks = [
            _Lane(tilings)
            for algorithm in sorted(algorithms, key=lambda algorithm: -len(algorithm.tiles))
            for tilings in lanes(self.problem, self.card, self.space, algorithm)
        ]
        for lane in walks:
            if self.out_of_time():
                return
            lane.head = next(lane.tilings, None)
            for _ in range(breadth.samples):
                self._advance(lane)
        for _ in range(breadth.tilings if walks else 0):
            self._advance(min(walks, key=lambda lane: lane.promise))

    def _advance(self, lane: _Lane) -> None:
        if lane.head and not self.out_of_time():
            best = min(map(self._time, lane.head.plans))
            lane.scale = min(lane.scale, best / lane.head.predicted_us)
            lane.head = next(lane.tilings, None)

    def _leader(self, refined: set[tuple[int, int, int]]) -> Lt | None:
        limit = LEADER_MARGIN * min(self.times.values(), default=0)
        fresh = (
            p
            for p in fastest_first(self.times)
            if isinstance(p, Lt) and _tiling_of(p) not in refined
        )
        leader = next(fresh, None)
        return leader if leader and self.times[leader] <= limit and not self.out_of_time() else None

    def _refine(self, leader: Lt, algorithm: Algorithm) -> None:
        for vary in (self._clusters_and_options, self._splits, self._others):
            variants = [plan for plan in vary(leader, algorithm) if self.space.accepts(plan)]
            leader = min([leader, *variants], key=self._time)

    def _clusters_and_options(self, plan: Lt, algorithm: Algorithm) -> Iterator[Lt]:
        tile = algorithm.tiles.get(plan.tile) or UNKNOWN_TILE
        limit = CLUSTER_MARGIN * predict_us(self.problem, self.card, tile, plan.split_k)
        clusters = [
            cluster
            for cluster, size in algorithm.clusters.items()
            if predict_us(self.problem, self.card, tile, plan.split_k, size) <= limit
        ]
        options = range(algorithm.options) if algorithm.options <= FEW_OPTIONS else [plan.option]
        # An algorithm that accepts every shape, even 1 x 15, ignores the attribute.
        ignored = all(
            self.space.accepts(replace(plan, cluster=x)) for x in (0, *algorithm.clusters)
        )
        for cluster, option in product([plan.cluster] if ignored else clusters, options):
            yield replace(plan, cluster=cluster, option=option)

    def _splits(self, plan: Lt, algorithm: Algorithm) -> Iterator[Lt]:
        if algorithm.splits_k:
            now = max(1, plan.split_k)
            for split_k in (1, *splits(self.problem)):
                if now / 3 <= split_k <= now * 3 + 1:
                    yield with_split(plan, split_k)

    def _others(self, plan: Lt, algorithm: Algorithm) -> Iterator[Lt]:
        yield from (replace(plan, stages=stages) for stages in algorithm.stages)
        yield from (replace(plan, inner_shape=shape) for shape in algorithm.inner_shapes)
        if algorithm.swizzles:
            yield replace(plan, swizzle=int(not plan.swizzle))

    def _time(self, plan: Plan) -> float:
        if plan not in self.times and not self.out_of_time():
            self.times[plan] = self.screen(plan)
        return self.times.get(plan, math.inf)


def _tiling_of(plan: Lt) -> tuple[int, int, int]:
    return plan.algo, plan.tile, plan.split_k
