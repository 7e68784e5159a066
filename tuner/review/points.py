"""Stored times at single sizes, and estimates between them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import fmean

from tuner.core.errors import InputError
from tuner.core.peers import has_peer, plain_products
from tuner.core.problem import Problem
from tuner.core.results.result import Outcome, RangeResult, Rates, Result
from tuner.review.bounds import Bound


@dataclass(frozen=True)
class Point:
    problem: Problem
    outcome: Outcome  # at this size, or else at the end of its interval
    winner_us: float
    over_default: float
    has_peer: bool  # or else the default is what its user would run
    is_timed: bool = True  # at this very size

    @property
    def rates(self) -> Rates:
        if not self.outcome.rates:
            raise _no_evidence(self.problem)
        return self.outcome.rates

    @property
    def speedup(self) -> float:
        """Returns that over what its user would run. Its result must have its bounds."""
        if not self.has_peer:
            return self.over_default
        if not self.outcome.peer:
            raise _no_evidence(self.problem)
        return self.outcome.peer.speedup

    @property
    def untuned_us(self) -> float:
        return self.speedup * self.winner_us

    @property
    def is_bound(self) -> bool:
        return isinstance(self.outcome.peer, Bound)

    @property
    def floor_us(self) -> float:
        """The work would take this long at the card's measured limits."""
        return self.rates.share_of_ceiling * self.outcome.winner.microseconds


def measured_points(result: Result | RangeResult) -> Iterator[Point]:
    if isinstance(result, Result):
        yield _timed(result, result.problem, result)
    else:
        yield from (_timed(result, result.range.at(x.timed_at), x) for x in result.intervals)


def point_at(result: Result | RangeResult, tokens: int) -> Point:
    """An interval keeps the times at its last count. Below that they are scaled by the roofline."""
    if isinstance(result, Result):
        return _timed(result, result.problem, result)
    interval, problem = result.interval_of(tokens), result.range.at(tokens)
    end = _timed(result, result.range.at(interval.timed_at), interval)
    if tokens == interval.timed_at:
        return end
    scale = ideal_us(problem, end.rates) / ideal_us(end.problem, end.rates)
    # A default of ours may change its kernel inside an interval, so it is no yardstick there.
    gain = end.over_default if end.has_peer else interval.speedup_at(tokens)
    winner_us = scale * interval.default.microseconds / gain
    outcome = interval
    if peer := interval.peer:
        # Its weights are wider than the winner's, so fewer tokens save it less.
        peer_us = end.untuned_us * _plain_us(problem) / _plain_us(end.problem)
        outcome = replace(interval, peer=replace(peer, speedup=peer_us / winner_us))
    return Point(problem, outcome, winner_us, gain, end.has_peer, is_timed=False)


def mean_speedup(result: Result | RangeResult) -> float:
    """In a range, every doubling of the count has the same weight."""
    points = [*measured_points(result)]
    if not points[0].has_peer:
        return result.speedup
    if isinstance(result, Result):
        return points[0].speedup
    doublings = [math.log((x.last + 1) / x.first) for x in result.intervals]
    return math.exp(fmean([math.log(x.speedup) for x in points], doublings))


def _timed(result: Result | RangeResult, problem: Problem, outcome: Outcome) -> Point:
    peer = has_peer(problem, result.conditions)
    return Point(problem, outcome, outcome.winner.microseconds, outcome.speedup, peer)


def _plain_us(p: Problem) -> float:
    return plain_products(p).microseconds(lambda x: x.nominal_us)


def _no_evidence(problem: Problem) -> InputError:
    advice = "restore it from version control, or tune it with --retune"
    return InputError(f"the evidence for {problem} is missing; {advice}")


def ideal_us(p: Problem, rates: Rates, share: float = 1) -> float:
    """Returns the time of a launch, and then of the work at that share of the card's limits."""
    return p.roofline_us(
        share * rates.ceiling_tflop_per_s * 1e6, share * rates.ceiling_gb_per_s * 1e3
    )
