"""A problem's winning plan and its evidence, on one target."""

import math
from dataclasses import astuple, dataclass, replace
from enum import StrEnum

from tuner.plan import DEFAULT, Plan
from tuner.problem import Problem
from tuner.target import Conditions


class Effort(StrEnum):
    QUICK = "quick"
    NORMAL = "normal"
    EXHAUSTIVE = "exhaustive"

    def exceeds(self, other: "Effort") -> bool:
        order = list(Effort)
        return order.index(self) > order.index(other)


@dataclass(frozen=True)
class Kernel:
    name: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]


@dataclass(frozen=True)
class Timing:
    plan: Plan
    summary: str
    microseconds: float
    kernels: tuple[Kernel, ...] = ()

    def __post_init__(self) -> None:
        if not 0 < self.microseconds < math.inf:
            raise ValueError(f"{self.microseconds} is not a time")


@dataclass(frozen=True)
class Reject:
    plan: Plan
    summary: str
    reason: str


@dataclass(frozen=True)
class Rates:
    """How fast the winner ran, and how near that is to the card's measured limit."""

    tflop_per_s: float
    gb_per_s: float
    share_of_ceiling: float


@dataclass(frozen=True, kw_only=True)
class Result:
    problem: Problem
    conditions: Conditions
    effort: Effort
    cut_short: bool = False  # a budget ended the search early
    plans_tried: int
    templates: str | None = None  # their digest, if plans of our own making took part
    winner: Timing
    library: Timing | None = None  # the best library plan, where that is not the winner
    default: Timing
    rates: Rates
    classic_id: int  # the `cublasGemmAlgo_t` to use where only `cublasGemmEx` will do
    runners_up: tuple[Timing, ...] = ()
    rejects: tuple[Reject, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def key(self) -> tuple[Problem, Conditions]:
        return self.problem, self.conditions

    @property
    def best_library(self) -> Timing:
        return self.library or self.winner

    @property
    def speedup(self) -> float:
        return self.default.microseconds / self.winner.microseconds

    @property
    def default_is_wrong(self) -> bool:
        return any(reject.plan == DEFAULT for reject in self.rejects)


Results = dict[tuple[Problem, Conditions], Result]


def library_results(results: Results) -> Results:
    """As if only the library had taken part."""

    def without_ours(result: Result) -> Result:
        if not result.library:
            return result
        slowdown = result.winner.microseconds / result.library.microseconds
        rates = Rates(*(rate * slowdown for rate in astuple(result.rates)))
        return replace(result, winner=result.library, library=None, rates=rates)

    return {key: without_ours(result) for key, result in results.items()}
