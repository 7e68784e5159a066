"""What a stand-in BLAS knows: which plans exist, how long each takes, and how some go wrong."""

import csv
import gzip
import math
from dataclasses import dataclass, field, fields
from pathlib import Path

from tuner.core.dtypes import DType
from tuner.core.plans.plan import DEFAULT, Classic, Lt
from tuner.core.plans.space import Algorithm, Card
from tuner.core.problem import Problem
from tuner.core.target import Conditions
from tuner.kernels.family import KernelRequest

RECORDED = sorted((Path(__file__).parent.parent / "recorded").glob("*.csv.gz"))
H100 = Card(sm_count=132, l2_bytes=50 << 20, flop_per_us=800e6, bytes_per_us=3e6)


def request_for(problem, architecture=90, overlap=False, **facts):
    conditions = Conditions(overlap=overlap)
    return KernelRequest(
        problem=problem, card=H100, architecture=architecture, conditions=conditions, **facts
    )


FIRST, FAST, SPLIT = (
    Lt(algo=66, tile=15, cluster=2),
    Lt(algo=66, tile=18, cluster=3, option=1),
    Lt(algo=66, tile=15, cluster=2, split_k=2, reduction=2),
)


def _few_plans():
    return {
        DEFAULT: 10.0,
        FIRST: 10.0,
        SPLIT: 11.0,
        Lt(algo=66, tile=18, cluster=2): 9.0,
        FAST: 8.0,
    }


@dataclass
class Library:
    times: dict = field(default_factory=_few_plans)
    suggestions: list = field(default_factory=lambda: [FIRST, SPLIT])
    faults: dict = field(default_factory=dict)  # by plan, or under "kernels" for all generated ones
    kernel_us: object = None  # a generated kernel's time from its constants; None allows none
    has_scale_modes: bool = True
    tiles: dict = field(default_factory=lambda: {15: (64, 64), 18: (128, 64)})
    clusters: dict = field(default_factory=lambda: {2: (1, 1), 3: (2, 1)})

    def resolve(self, plan, problem):
        """A classic id with no time of its own runs the default's kernel, as from sm_80 on."""
        return DEFAULT if isinstance(plan, Classic) and plan not in self.times else plan

    def time(self, plan, problem):
        return self.times[plan]

    def fault(self, plan, problem):
        """A fault may be a function of the problem."""
        fault = self.faults.get(plan)
        return fault(problem) if callable(fault) else fault

    def accepts(self, plan):
        return plan in self.times

    def solutions(self, count):
        return []

    def algorithms(self):
        plans = [plan for plan in self.times if isinstance(plan, Lt)]
        return [
            self._algorithm(algo, [plan for plan in plans if plan.algo == algo])
            for algo in sorted({plan.algo for plan in plans})
        ]

    def _algorithm(self, algo, plans):
        return Algorithm(
            algo=algo,
            tiles={plan.tile: self.tiles.get(plan.tile) for plan in plans},
            stages=tuple(sorted({plan.stages for plan in plans})),
            options=max(plan.option for plan in plans) + 1,
            inner_shapes=(0,),
            clusters=self.clusters,
            splits_k=any(plan.split_k > 1 for plan in plans),
            swizzles=False,
        )


NARROW, MEDIUM, WIDE = (Lt(algo=66, tile=width, cluster=2) for width in (8, 24, 64))


@dataclass
class TiledLibrary(Library):
    """Each column of tiles costs as much as a full one, so no plan is best at every token count.

    The default takes the widest tile, but for a few counts at which it is hard to beat.
    """

    times: dict = field(default_factory=lambda: {NARROW: 10.0, MEDIUM: 13.0, WIDE: 20.0})
    suggestions: list = field(default_factory=lambda: [WIDE])
    tiles: dict = field(default_factory=lambda: {width: (64, width) for width in (8, 24, 64)})
    lucky: tuple = (19, 20)

    def resolve(self, plan, problem):
        if isinstance(plan, Lt):
            return plan
        return MEDIUM if problem.n in self.lucky else WIDE

    def time(self, plan, problem):
        return self.times[plan] * math.ceil(problem.n / plan.tile)


def recorded(path):
    """A problem, and a library that replays what an H100 measured on it."""
    m, n, k = map(int, path.name.split(".")[0].split("x"))
    library = Library(times={}, suggestions=[], tiles={}, clusters={})
    names = [item.name for item in fields(Lt) if item.name != "kind"]
    with gzip.open(path, "rt") as file:
        for row in csv.DictReader(file):
            plan = Lt(**{name: int(row[name]) for name in names})
            library.times.setdefault(plan, float(row["microseconds"]))
            if row["heuristic"] == "1":
                library.suggestions.append(plan)
            if plan.tile:
                library.tiles[plan.tile] = int(row["tile_m"]), int(row["tile_n"])
            if plan.cluster:
                library.clusters[plan.cluster] = int(row["cluster_m"]), int(row["cluster_n"])
    library.times[DEFAULT] = library.times[library.suggestions[0]]
    return Problem.of(m, n, k, "T", dtype=DType.BF16), library
