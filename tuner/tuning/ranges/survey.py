"""Tries the neighbouring anchors' leaders on each cell of a range, to see which deserve a trial."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tuner.core.plans.plan import DEFAULT, Plan, is_ours
from tuner.core.results.result import RangeResult, Result
from tuner.core.tokens import Counts
from tuner.tuning.measure.bench import SHORT_ROUND_US
from tuner.tuning.ranges.arena import Arena
from tuner.tuning.search.explore import HEURISTICS
from tuner.tuning.search.race import MIN_GAIN, fastest_first, speedup
from tuner.tuning.search.retile import heirs

NEIGHBOURS = 2  # anchors on each side
ENTRANTS = 4  # from the library, and as many of our own
LEADERS = 2  # of those, for the other cells of a stretch
CARRIED = 2  # leaders of the cell before, which would make an interval longer
ROUNDS = 5


@dataclass
class Survey:
    cell: Counts
    times: dict[Plan, float] = field(default_factory=dict)  # relative to the default's
    default_fault: str | None = None
    plans_tried: int = 0
    holders: tuple[Plan, ...] = ()  # the stored plans
    usual: Plan = DEFAULT  # what would run without tuning

    def rating(self, plan: Plan) -> float:
        """Its time, but a stored plan stays unless it is beaten beyond noise."""
        return self.times[plan] / (MIN_GAIN**2 if plan in self.holders else 1)


def survey(
    arena: Arena,
    stretches: list[list[Counts]],
    anchors: dict[int, Result],
    usual: Callable[[int], Plan],
    stored: RangeResult | None,
    out_of_time: Callable[[], bool],
) -> list[Survey]:
    """The cells of a stretch share one screening, and the leaders of a race, at its last count."""
    surveys: list[Survey] = []
    for cells in stretches:
        near = _neighbours(anchors, cells[-1].last)
        carried = _best(surveys[-1].times, CARRIED) if surveys else []
        shared = {} if out_of_time() else _screen(arena, cells[-1].last, near, carried)
        suspect, leaders = any(x.default_is_wrong for x in near.values()), _best(shared, ENTRANTS)
        own = [_start(arena, cell, stored, suspect) for cell in cells]
        for found in reversed(own):
            found.usual, plans = usual(found.cell.last), leaders
            if found.default_fault:
                # Its relatives may share its fault, and must not crowd out the right plans.
                right = _screen(arena, found.cell.last, near, carried, only_right=True)
                plans = _best(right, ENTRANTS)
            entrants = [*plans, *carried, found.usual] if shared or found.default_fault else []
            _time(arena, found, [x for x in (*entrants, *found.holders) if x != DEFAULT])
            if found is own[-1] and len(own) > 1:
                leaders = _right_leaders(arena, found)
        surveys += own
        surveys[-1].plans_tried = len(shared)
    return surveys


def _right_leaders(arena: Arena, found: Survey) -> list[Plan]:
    """A plan that skips work looks fast, and must not crowd out the right ones."""
    with arena.contest(found.cell.last) as contest:
        return _best({x: t for x, t in found.times.items() if contest.passes_exact(x)}, LEADERS)


def _neighbours(anchors: dict[int, Result], count: int) -> dict[int, Result]:
    below = [anchor for anchor in anchors if anchor < count][-NEIGHBOURS:]
    above = [anchor for anchor in anchors if anchor >= count][:NEIGHBOURS]
    return {anchor: anchors[anchor] for anchor in (*below, *above)}


def _start(arena: Arena, cell: Counts, stored: RangeResult | None, suspect: bool) -> Survey:
    interval = stored.interval_of(cell.last) if stored else None
    holders = (interval.winner.plan, interval.best_library.plan) if interval else ()
    with arena.contest(cell.last) as contest:
        (contest.is_right if suspect else contest.passes_exact)(DEFAULT)
    known = arena.barred(cell).get(DEFAULT)
    fault = known.reason if known else contest.faults.get(DEFAULT)
    fault = fault or arena.probe_every_depth(DEFAULT, cell)
    return Survey(cell, {DEFAULT: 1}, fault, holders=holders)


def _screen(
    arena: Arena, count: int, near: dict[int, Result], carried: list[Plan], only_right: bool = False
) -> dict[Plan, float]:
    with arena.contest(count) as contest:
        suggestions = contest.bench.gemm.heuristics(HEURISTICS)
        candidates = *carried, *suggestions, *_heirs(arena, near, count)
        usable = filter(contest.bench.runner.accepts, dict.fromkeys(candidates))
        right = filter(contest.passes_exact, usable) if only_right else usable
        return {plan: contest.screen(plan) for plan in right if plan != DEFAULT}


def _heirs(arena: Arena, near: dict[int, Result], count: int) -> list[Plan]:
    # Tiles follow the tokens only along n.
    algorithms = arena.algorithms if arena.tokens.axis == "n" else {}
    return [plan for result in near.values() for plan in heirs(result, algorithms, count)]


def _time(arena: Arena, found: Survey, entrants: list[Plan]) -> None:
    if entrants:
        with arena.contest(found.cell.last) as contest:
            allowed = (x for x in dict.fromkeys(entrants) if x not in contest.faults)
            usable = filter(contest.bench.runs, allowed)
            rounds = contest.bench.rounds([DEFAULT, *usable], ROUNDS, SHORT_ROUND_US)
        found.times = {plan: speedup(rounds, DEFAULT, plan) for plan in rounds}


def _best(times: dict[Plan, float], count: int) -> list[Plan]:
    """So many from the library, and as many of our own."""
    ranking = [plan for plan in fastest_first(times) if plan != DEFAULT]
    return [x for ours in (False, True) for x in [p for p in ranking if is_ours(p) == ours][:count]]
