"""Stored times at single sizes, and estimates between them."""

from collections.abc import Iterator
from dataclasses import dataclass

from tuner.core.errors import InputError
from tuner.core.problem import Problem
from tuner.core.results.result import Outcome, RangeResult, Rates, Result


@dataclass(frozen=True)
class Point:
    problem: Problem
    outcome: Outcome  # at this size, or else at the end of its interval
    default_us: float
    winner_us: float
    measured: bool = True

    @classmethod
    def of(cls, problem: Problem, outcome: Outcome) -> "Point":
        return cls(problem, outcome, outcome.default.microseconds, outcome.winner.microseconds)

    @property
    def rates(self) -> Rates:
        return _rates(self.problem, self.outcome)

    @property
    def speedup(self) -> float:
        return self.default_us / self.winner_us

    @property
    def floor_us(self) -> float:
        """The work would take this long at the card's measured limits."""
        return self.rates.share_of_ceiling * self.outcome.winner.microseconds


def measured_points(result: Result | RangeResult) -> Iterator[Point]:
    if isinstance(result, Result):
        yield Point.of(result.problem, result)
    else:
        yield from (Point.of(result.range.at(x.timed_at), x) for x in result.intervals)


def point_at(result: Result | RangeResult, tokens: int) -> Point:
    """An interval keeps the times at its last count. Below that they are scaled by the roofline."""
    if isinstance(result, Result):
        return Point.of(result.problem, result)
    interval, problem = result.interval_of(tokens), result.range.at(tokens)
    if tokens == interval.timed_at:
        return Point.of(problem, interval)
    rates = _rates(problem, interval)
    here, there = (ideal_us(x, rates) for x in (problem, result.range.at(interval.timed_at)))
    default_us = interval.default.microseconds * here / there
    return Point(problem, interval, default_us, default_us / interval.speedup_at(tokens), False)


def _rates(problem: Problem, outcome: Outcome) -> Rates:
    if not outcome.rates:
        advice = "restore it from version control, or tune it with --retune"
        raise InputError(f"the evidence for {problem} is missing; {advice}")
    return outcome.rates


def ideal_us(p: Problem, rates: Rates, share: float = 1) -> float:
    """Returns the time of a launch, and then of the work at that share of the card's limits."""
    return p.roofline_us(
        share * rates.ceiling_tflop_per_s * 1e6, share * rates.ceiling_gb_per_s * 1e3
    )
