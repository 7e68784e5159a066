"""Tries the neighbouring anchors' leaders on each cell of a range, to see which deserve a trial."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from tuner.contest import Contest
from tuner.measure.bench import ROUND_US
from tuner.plan import DEFAULT, Lt, Plan
from tuner.ranges.anchors import is_ours, leaders
from tuner.ranges.arena import Arena
from tuner.result import RangeResult, Result
from tuner.search.explore import HEURISTICS
from tuner.search.race import MIN_GAIN, fastest_first, speedup
from tuner.search.retile import retiled
from tuner.tokens import Counts

NEIGHBOURS = 2  # anchors on each side
ENTRANTS = 4  # from the library, and as many of our own
CARRIED = 2  # leaders of the cell before, which would make an interval longer
ROUNDS = 5


@dataclass
class Survey:
    cell: Counts
    times: dict[Plan, float] = field(default_factory=dict)  # relative to the default's
    default_fault: str | None = None
    plans_tried: int = 0
    holders: tuple[Plan, ...] = ()  # the stored plans

    def rating(self, plan: Plan) -> float:
        """Its time, but a stored plan stays unless it is beaten beyond noise."""
        return self.times[plan] / (MIN_GAIN**2 if plan in self.holders else 1)


def survey(
    arena: Arena,
    stretches: list[list[Counts]],
    anchors: dict[int, Result],
    stored: RangeResult | None,
    out_of_time: Callable[[], bool],
) -> list[Survey]:
    """The cells of a stretch share one screening, at its last count."""
    surveys: list[Survey] = []
    for cells in stretches:
        found = [_start(arena, cell, stored) for cell in cells]
        wrong_default = any(x.default_fault for x in found)
        if wrong_default or not out_of_time():
            carried = _best(surveys[-1].times, CARRIED) if surveys else []
            with arena.contest(cells[-1].last) as contest:
                candidates = [*carried, *_candidates(arena, contest, cells[-1], anchors)]
                screened = _screen(contest, candidates, wrong_default)
            found[-1].plans_tried = len(screened)
            for each in found:
                _time(arena, each, [*_best(screened, ENTRANTS), *carried, *each.holders])
        surveys += found
    return surveys


def _start(arena: Arena, cell: Counts, stored: RangeResult | None) -> Survey:
    interval = stored.interval_of(cell.last) if stored else None
    holders = (interval.winner.plan, interval.best_library.plan) if interval else ()
    with arena.contest(cell.last) as contest:
        contest.passes_exact(DEFAULT)
    times = dict.fromkeys((DEFAULT, *holders), 1.0)
    return Survey(cell, times, contest.faults.get(DEFAULT), holders=holders)


def _screen(contest: Contest, candidates: list[Plan], wrong_default: bool) -> dict[Plan, float]:
    usable = filter(contest.bench.runner.accepts, dict.fromkeys(candidates))
    if wrong_default:
        # Its relatives are likely to share its fault, and must not crowd out the right plans.
        usable = filter(contest.passes_exact, usable)
    return {plan: contest.screen(plan) for plan in usable if plan != DEFAULT}


def _time(arena: Arena, found: Survey, entrants: list[Plan]) -> None:
    with arena.contest(found.cell.last) as contest:
        usable = filter(contest.bench.runs, dict.fromkeys(entrants))
        rounds = contest.bench.rounds([DEFAULT, *usable], ROUNDS, ROUND_US / 3)
    found.times = {plan: speedup(rounds, DEFAULT, plan) for plan in rounds}


def _candidates(
    arena: Arena, contest: Contest, cell: Counts, anchors: dict[int, Result]
) -> Iterator[Plan]:
    yield from contest.bench.gemm.heuristics(HEURISTICS)
    below = [count for count in anchors if count < cell.last][-NEIGHBOURS:]
    above = [count for count in anchors if count >= cell.last][:NEIGHBOURS]
    for count in (*below, *above):
        plans = [*dict.fromkeys(timing.plan for timing in leaders(anchors[count]))]
        yield from plans
        if arena.tokens.axis == "n":
            for plan in [x for x in plans if isinstance(x, Lt) and x.algo in arena.families][:2]:
                yield from retiled(plan, arena.families[plan.algo], count, cell.last)


def _best(times: dict[Plan, float], count: int) -> list[Plan]:
    """So many from the library, and as many of our own."""
    ranking = [plan for plan in fastest_first(times) if plan != DEFAULT]
    return [x for ours in (False, True) for x in [p for p in ranking if is_ours(p) == ours][:count]]
