"""Races the plans that screened fastest: a short heat, a final, and then the final once more."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from tuner.core.errors import TunerError
from tuner.core.plans.plan import DEFAULT, Classic, Plan
from tuner.core.results.result import Effort
from tuner.tuning.measure.bench import ROUND_US, SHORT_ROUND_US, Bench
from tuner.tuning.measure.referee import Referee
from tuner.tuning.search.rounds import Rounds, beats, keeps_up, loses, settle, standings

RUNNERS_UP = 3
MIN_ROUNDS = 3
HEAT_ROUNDS, HEAT_US = 5, ROUND_US / 4
UNUSUAL_ROUNDS = 7


@dataclass(frozen=True)
class RaceSize:
    entrants: int
    finalists: int
    rounds: int  # in the final
    round_us: float  # of one replay in them
    deadline: float = math.inf  # a race shrinks as this comes near

    def shortened(self) -> "RaceSize":
        return replace(self, rounds=self.rounds // 2, round_us=SHORT_ROUND_US)


RACES = {
    Effort.QUICK: RaceSize(entrants=8, finalists=3, rounds=11, round_us=ROUND_US / 2),
    Effort.NORMAL: RaceSize(entrants=16, finalists=5, rounds=15, round_us=ROUND_US / 2),
    Effort.EXHAUSTIVE: RaceSize(entrants=64, finalists=12, rounds=41, round_us=ROUND_US),
}


def race(
    referee: Referee, size: RaceSize, ranking: list[Plan], incumbent: Plan, stored: Plan | None
) -> tuple[Plan, Rounds]:
    """Returns the winner, and rounds that played no part in finding it.

    The incumbent, and then the stored plan, keep their places unless they are beaten or wrong.
    The stored plan also loses its place if it trails the default in the unusual case.
    """
    bench = referee.bench
    incumbents = [incumbent] if referee.is_right(incumbent) else []
    if stored and _may_stay(referee, size, stored):
        incumbents.append(stored)

    finalists = _finalists(referee, size, ranking)
    final = _rounds(bench, size, [DEFAULT, *incumbents, *finalists])
    right = [plan for plan in standings(final) if plan in (*finalists, *incumbents)]
    if not right:
        raise TunerError(f"no plan is right; the default's fault is: {referee.why_out[DEFAULT]}")
    chosen = settle(final, right[0], *incumbents)

    fresh = _rounds(bench, size, [chosen, DEFAULT, *incumbents, *right[: RUNNERS_UP + 1]])
    return settle(fresh, chosen, *incumbents), fresh


def best_classic_id(
    referee: Referee,
    size: RaceSize,
    plans: list[Classic],
    screened: Mapping[Plan, float],
    default: int,
) -> int:
    """Returns the first id unless another beats it. On fp32 all may allow fewer bits, and fail."""
    ranking = [*plans[:1], *sorted(plans[1:], key=lambda plan: screened.get(plan, math.inf))]
    right = [*islice(filter(referee.is_right, ranking), 1 + _entrants(referee.bench, size))]
    if len(right) < 2:
        return right[0].algo if right else default
    rounds = _rounds(referee.bench, size, right)
    best = min(right, key=standings(rounds).index)
    return (best if beats(rounds, best, right[0]) else right[0]).algo


def _finalists(referee: Referee, size: RaceSize, ranking: list[Plan]) -> list[Plan]:
    """A heat's leaders are alike, and may all lose in the unusual case. Then the next go up."""
    for leaders in _leaders(referee, size, ranking):
        if not _has_to_keep_up(referee):
            return leaders
        rounds = _unusual_rounds(referee.bench, size, leaders)
        if steady := [plan for plan in leaders if keeps_up(rounds, plan, DEFAULT)]:
            return steady
        # The next are slower still, so they could not beat a default that these do not.
        if (
            referee.screen(leaders[0]) >= referee.screen(DEFAULT)
            or time.monotonic() > size.deadline
        ):
            break
    return []


def _leaders(referee: Referee, size: RaceSize, ranking: list[Plan]) -> Iterator[list[Plan]]:
    """Yields the right plans of heat after heat, fastest first, and a final's worth at a time."""
    bench, short = referee.bench, replace(size, rounds=HEAT_ROUNDS, round_us=HEAT_US)
    # A plan that skips work looks fast, so each passes the exact probe before it takes a place.
    waiting = filter(referee.passes_exact, ranking)
    while entrants := list(islice(waiting, _entrants(bench, size))):
        right = filter(referee.is_right, standings(_rounds(bench, short, entrants)))
        while leaders := list(islice(right, size.finalists)):
            yield leaders


def _may_stay(referee: Referee, size: RaceSize, stored: Plan) -> bool:
    """It has the margin that `verify` gives it, so that noise does not unseat it."""
    # A lent result had another workspace, so its plan may not fit this one.
    if not (referee.bench.runner.accepts(stored) and referee.is_right(stored)):
        return False
    if not _has_to_keep_up(referee):
        return True
    return not loses(_unusual_rounds(referee.bench, size, [stored]), stored, DEFAULT)


def _has_to_keep_up(referee: Referee) -> bool:
    return referee.bench.problem.has_unusual_case and referee.is_right(DEFAULT)


def _unusual_rounds(bench: Bench, size: RaceSize, plans: list[Plan]) -> Rounds:
    return bench.rounds([DEFAULT, *plans], UNUSUAL_ROUNDS, size.round_us, unusual=True)


def _entrants(bench: Bench, size: RaceSize) -> int:
    # Checking and timing an entrant takes about as long as 100 calls.
    return max(1, min(size.entrants, _affordable(size.deadline, 100 * bench.rough_us)))


def _rounds(bench: Bench, size: RaceSize, plans: Sequence[Plan]) -> Rounds:
    one_round = len(set(plans)) * max(size.round_us, bench.rough_us)
    count = max(MIN_ROUNDS, min(size.rounds, _affordable(size.deadline, one_round)))
    return bench.rounds(plans, count, size.round_us)


def _affordable(deadline: float, microseconds: float) -> int:
    """Returns how many such steps fit in half of the time that is left."""
    left_us = 1e6 * (deadline - time.monotonic())
    return int(min(left_us / 2 / microseconds, 1e6))
