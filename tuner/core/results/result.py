"""The winning plans of a problem or a range, and their evidence, on one target."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from itertools import groupby
from statistics import fmean
from typing import Literal, NamedTuple, Self, TypeVar

from tuner.core.plans.plan import Plan
from tuner.core.problem import Problem
from tuner.core.target import Conditions
from tuner.core.tokens import Counts, Subject, TokenRange


class Effort(StrEnum):
    QUICK = "quick"
    NORMAL = "normal"
    EXHAUSTIVE = "exhaustive"

    def exceeds(self, other: "Effort") -> bool:
        order = list(Effort)
        return order.index(self) > order.index(other)

    @property
    def lesser(self) -> "Effort":
        return Effort.NORMAL if self is Effort.EXHAUSTIVE else Effort.QUICK


@dataclass(frozen=True)
class Trace:
    """A kernel that a plan was seen to launch."""

    name: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]


@dataclass(frozen=True)
class Timing:
    plan: Plan
    summary: str
    microseconds: float
    kernels: tuple[Trace, ...] = ()

    def __post_init__(self) -> None:
        if not 0 < self.microseconds < math.inf:
            raise ValueError(f"{self.microseconds} is not a time")


@dataclass(frozen=True)
class Reject:
    plan: Plan
    summary: str
    reason: str
    crashed: bool = False  # it took its worker down


class Trouble(Enum):
    WRONG_DEFAULT = auto()
    WRONG_HEURISTIC = auto()
    BROKEN_FAMILY = auto()
    NOISE = auto()
    CRASH = auto()


@dataclass(frozen=True)
class Notice:
    """A warning. Code goes by its kind and its plan, and only the text is stored."""

    text: str
    kind: Trouble | None = field(default=None, compare=False)
    plan: Plan | None = field(default=None, compare=False)  # whose fault it tells of

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Rates:
    """How fast the winner ran, and how near that is to the card's measured limit."""

    tflop_per_s: float
    gb_per_s: float
    share_of_ceiling: float
    bound: Literal["memory", "arithmetic"]
    ceiling_tflop_per_s: float
    ceiling_gb_per_s: float

    def __post_init__(self) -> None:
        if not all(0 < x < math.inf for x in (self.ceiling_tflop_per_s, self.ceiling_gb_per_s)):
            raise ValueError("a ceiling is not a rate")

    def scaled(self, by: float) -> Self:
        return replace(
            self,
            tflop_per_s=self.tflop_per_s * by,
            gb_per_s=self.gb_per_s * by,
            share_of_ceiling=self.share_of_ceiling * by,
        )


@dataclass(frozen=True)
class Peer:
    """What a user would otherwise run, and the winner's speed-up over it."""

    runs: str
    speedup: float


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """Who won at one size."""

    winner: Timing
    library: Timing | None = None  # the best library plan, where that is not the winner
    default: Timing
    rates: Rates | None  # None where the evidence is not at hand
    default_is_wrong: bool = False
    peer: Peer | None = None  # where the default is a plan of ours, and one was timed

    @property
    def best_library(self) -> Timing:
        return self.library or self.winner

    @property
    def speedup(self) -> float:
        return self.default.microseconds / self.winner.microseconds

    def without_ours(self) -> Self:
        """Returns the outcome as if only the library had taken part."""
        if not self.library:
            return self
        ratio = self.winner.microseconds / self.library.microseconds
        rates = self.rates and self.rates.scaled(ratio)
        peer = self.peer and replace(self.peer, speedup=self.peer.speedup * ratio)
        return replace(self, winner=self.library, library=None, rates=rates, peer=peer)


AnyOutcome = TypeVar("AnyOutcome", bound=Outcome)
# Stands for a family's digest where a budget ended its turn early.
UNFINISHED = "unfinished"


@dataclass(frozen=True, kw_only=True)
class Search:
    """How far a search went, and what it found wrong."""

    conditions: Conditions
    effort: Effort
    cut_short: bool = False  # a budget ended the search early
    plans_tried: int
    families: Mapping[str, str] = field(default_factory=dict)  # that took part, with digests
    rejects: tuple[Reject, ...] = ()
    warnings: tuple[Notice, ...] = ()

    def conditions_of(self, outcome: Outcome) -> Conditions:
        """Returns those under which one of its outcomes was tuned."""
        size = outcome.workspace_bytes if isinstance(outcome, Interval) else None
        return self.conditions if size is None else replace(self.conditions, workspace_bytes=size)


@dataclass(frozen=True, kw_only=True)
class Result(Search, Outcome):
    problem: Problem
    classic_id: int  # the `cublasGemmAlgo_t` to use where only `cublasGemmEx` will do
    runners_up: tuple[Timing, ...] = ()
    # The fewest tokens down to which the winner is right and beats the default, if that was tried.
    reach: int | None = None

    @property
    def key(self) -> "Key":
        return self.problem, self.conditions

    @property
    def outcomes(self) -> tuple["Result"]:
        return (self,)

    @property
    def plans(self) -> list[Plan]:
        others: tuple[Timing | Reject, ...] = *self.runners_up, *self.rejects
        return [self.winner.plan, self.best_library.plan, *(x.plan for x in others)]


class Evidence(NamedTuple):
    """Speed-ups over the default at one token count."""

    tokens: int
    winner: float
    library: float


@dataclass(frozen=True, kw_only=True)
class Interval(Outcome):
    """Token counts that share their plans. The times are those at `timed_at`."""

    first: int
    last: int
    # The default launches just what cuBLASLt's first heuristic does, which costs the host less.
    default_is_heuristic: bool = False
    evidence: tuple[Evidence, ...] = ()  # none where the default stays
    cut_from: int = 0  # the last count that it had when it was timed, if it has been cut since
    workspace_bytes: int | None = None  # in a range that joins parts, that of its own part

    @staticmethod
    def joining(run: "list[Interval]") -> "Interval":
        """Makes one of neighbours that have the same winner."""
        return replace(
            run[-1],
            first=run[0].first,
            default_is_wrong=any(x.default_is_wrong for x in run),
            default_is_heuristic=all(x.default_is_heuristic for x in run),
            evidence=tuple(sorted({point for x in run for point in x.evidence})),
        )

    @property
    def counts(self) -> Counts:
        return Counts(self.first, self.last)

    @property
    def timed_at(self) -> int:
        return self.cut_from or self.last

    def without_ours(self) -> Self:
        evidence = tuple(point._replace(winner=point.library) for point in self.evidence)
        return replace(Outcome.without_ours(self), evidence=evidence)

    def speedup_at(self, tokens: int) -> float:
        """Returns the speed-up at the nearest count that was timed."""
        nearest = min(self.evidence, key=lambda point: abs(point.tokens - tokens), default=None)
        return nearest.winner if nearest else self.speedup


@dataclass(frozen=True)
class Anchor:
    """A count that had a search of its own, and the library's best plan there."""

    tokens: int
    plan: Plan


@dataclass(frozen=True, kw_only=True)
class RangeResult(Search):
    range: TokenRange
    intervals: tuple[Interval, ...]
    powers_of_two: tuple[Anchor, ...] = ()  # and the last count; `verify` rounds up to these

    def __post_init__(self) -> None:
        starts = [self.range.first, *(interval.last + 1 for interval in self.intervals)]
        ends = [*(interval.first for interval in self.intervals), self.range.last + 1]
        if starts != ends or starts != sorted(set(starts)):
            raise ValueError(f"the intervals do not cover {self.range.counts} once each")

    @property
    def key(self) -> "Key":
        return self.range, self.conditions

    @property
    def outcomes(self) -> tuple[Interval, ...]:
        return self.intervals

    @property
    def plans(self) -> list[Plan]:
        timings = (timing for x in self.intervals for timing in (x.winner, x.best_library))
        named: tuple[Timing | Anchor | Reject, ...] = *timings, *self.powers_of_two, *self.rejects
        return [x.plan for x in named]

    @property
    def speedup(self) -> float:
        """Takes the geometric mean, and gives every doubling of the count the same weight."""
        points = [(n, x.speedup_at(n)) for x in self.intervals for n in x.counts.each]
        weights = [math.log1p(1 / n) for n, _ in points]
        return math.exp(fmean([math.log(speedup) for _, speedup in points], weights))

    def interval_of(self, tokens: int) -> Interval:
        return next(interval for interval in self.intervals if tokens <= interval.last)

    def without_ours(self) -> Self:
        """Joins the intervals that only our plans had kept apart."""
        runs = groupby((x.without_ours() for x in self.intervals), lambda x: x.winner.plan)
        return replace(self, intervals=tuple(Interval.joining([*run]) for _, run in runs))


Key = tuple[Subject, Conditions]
Results = dict[Key, Result | RangeResult]


def thoroughness(result: Result | RangeResult) -> tuple[object, ...]:
    """Orders results for the same counts by how far their searches went."""
    return (
        not result.cut_short,
        sum(digest != UNFINISHED for digest in result.families.values()),
        [*Effort].index(result.effort),
    )


def merit(result: Result | RangeResult) -> tuple[object, ...]:
    """Orders results totally, so that the best of many is the same in whatever order they come.

    Times on two machines do not compare, but their speed-ups do.
    """
    has_evidence = all(outcome.rates for outcome in result.outcomes)
    return *thoroughness(result), has_evidence, result.speedup, repr(result)


def library_results(results: Results) -> Results:
    return {key: result.without_ours() for key, result in results.items()}
