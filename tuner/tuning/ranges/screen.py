"""Screens the neighbouring anchors' leaders on each cell of a range."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

from tuner.core.errors import TunerError
from tuner.core.plans.plan import DEFAULT, Plan, has_tail, is_ours
from tuner.core.results.result import RangeResult, Result
from tuner.core.tokens import Counts
from tuner.tuning.measure.bench import SHORT_ROUND_US
from tuner.tuning.ranges.baseline import Baseline
from tuner.tuning.ranges.bench import RangeBench
from tuner.tuning.search.explore import HEURISTICS
from tuner.tuning.search.retile import heirs
from tuner.tuning.search.rounds import MIN_GAIN, fastest_first, speedup

NEIGHBOURS = 2  # anchors on each side
ENTRANTS = 4  # from the library, and as many of our own
LEADERS = 2  # of those, for the other cells of a stretch
CARRIED = 2  # leaders of the cell before, which would make an interval longer
ROUNDS = 5
# A stretch races only as many cells as have calls that take this long together, and at least two.
RACED_US = 8000


@dataclass
class Cell:
    """Counts that will share a plan, and what screening found there."""

    counts: Counts
    stretch: Counts  # that it was cut from
    times: dict[Plan, float] = field(default_factory=dict)  # relative to the default's
    default_fault: str | None = None
    plans_tried: int = 0
    stored: tuple[Plan, ...] = ()
    baseline: Plan = DEFAULT  # what would run without tuning
    edges: tuple[int, ...] = ()  # the first and last count of each of the baseline's kernels

    def rating(self, plan: Plan) -> float:
        """Returns its time, but a stored plan stays unless it is beaten beyond noise."""
        return self.times[plan] / (MIN_GAIN**2 if plan in self.stored else 1)


def screen_cells(
    bench: RangeBench,
    stretches: list[list[Counts]],
    anchors: dict[int, Result],
    baseline: Baseline,
    stored: RangeResult | None,
    out_of_time: Callable[[], bool],
) -> list[Cell]:
    """The cells of a stretch share one screening, and the leaders of a race, at its last count."""
    cells: list[Cell] = []
    for stretch in stretches:
        near = _neighbours(anchors, stretch[-1].last)
        carried = _best(cells[-1].times, CARRIED) if cells else []
        shared = {} if out_of_time() else _screen(bench, stretch[-1].last, near, carried)
        suspect, leaders = any(x.default_is_wrong for x in near.values()), _best(shared, ENTRANTS)
        whole = Counts(stretch[0].first, stretch[-1].last)
        own = [_start(bench, counts, whole, stored, suspect) for counts in stretch]
        raced = _worth_racing(stretch, bench.tokens.at(whole.last).nominal_us)
        for cell in reversed(own):
            cell.baseline = baseline.at(cell.counts.last)
            # Where the default is not what the user would run, it is no safe place to stay.
            is_raced = cell.counts in raced or cell.baseline != DEFAULT
            plans = [*leaders, *carried] if is_raced else []
            if cell.default_fault:
                # Its relatives may share its fault, and must not crowd out the right plans.
                right = _screen(bench, cell.counts.last, near, carried, only_right=True)
                plans = [*_best(right, ENTRANTS), *carried]
            entrants = [*plans, cell.baseline] if shared or cell.default_fault else []
            _time(bench, cell, [x for x in (*entrants, *cell.stored) if x != DEFAULT])
            if cell.baseline in cell.times:
                cell.edges = baseline.edges(cell.counts)
            if cell is own[-1] and len(own) > 1:
                leaders = _right_leaders(bench, cell)
        cells += own
        cells[-1].plans_tried = len(shared)
    return cells


def _worth_racing(stretch: list[Counts], call_us: float) -> list[Counts]:
    """Returns the last cell, which ends on a round count, and the widest of the others.

    The default changes its kernel every few counts, however many there are, and a call's time grows
    with them. To race every cell of a large layer would take the square of that.
    """
    widest = sorted(stretch[:-1], key=lambda x: len(x.each), reverse=True)
    return [stretch[-1], *widest][: max(2, int(RACED_US / call_us))]


def _right_leaders(bench: RangeBench, cell: Cell) -> list[Plan]:
    """A plan that skips work looks fast, and must not crowd out the right ones."""
    with bench.referee(cell.counts.last) as referee:
        return _best({x: t for x, t in cell.times.items() if referee.passes_exact(x)}, LEADERS)


def _neighbours(anchors: dict[int, Result], count: int) -> dict[int, Result]:
    below = [anchor for anchor in anchors if anchor < count][-NEIGHBOURS:]
    above = [anchor for anchor in anchors if anchor >= count][:NEIGHBOURS]
    return {anchor: anchors[anchor] for anchor in (*below, *above)}


def _start(
    bench: RangeBench, counts: Counts, stretch: Counts, stored: RangeResult | None, suspect: bool
) -> Cell:
    interval = stored.interval_of(counts.last) if stored else None
    plans = (interval.winner.plan, interval.best_library.plan) if interval else ()
    with bench.referee(counts.last) as referee:
        is_right = (referee.is_right if suspect else referee.passes_exact)(DEFAULT)
        if referee.bench.is_invariant and not is_right:
            why = referee.why_out[DEFAULT]
            raise TunerError(f"at {counts.last} tokens, the default cannot be used: {why}")
    known = bench.barred(counts).get(DEFAULT)
    fault = known.reason if known else referee.why_out.get(DEFAULT)
    fault = fault or bench.probe_every_depth(DEFAULT, counts)
    return Cell(counts, stretch, {DEFAULT: 1}, fault, stored=plans)


def _screen(
    bench: RangeBench,
    count: int,
    near: dict[int, Result],
    carried: list[Plan],
    only_right: bool = False,
) -> dict[Plan, float]:
    with bench.referee(count) as referee:
        suggestions = referee.bench.gemm.heuristics(HEURISTICS)
        # Tiles follow the tokens only along n.
        algorithms = bench.algorithms if bench.tokens.axis == "n" else {}
        inherited = (plan for result in near.values() for plan in heirs(result, algorithms, count))
        candidates = *carried, *suggestions, *inherited
        usable = filter(referee.bench.runner.accepts, dict.fromkeys(candidates))
        right = filter(referee.passes_exact, usable) if only_right else usable
        times = {plan: referee.screen(plan) for plan in right if plan != DEFAULT}
        if not referee.bench.is_invariant:
            return times
        # The library's fastest may all sum in other orders, and must not crowd out the rest.
        theirs = (x for x in fastest_first(times) if not is_ours(x))
        kept = {*islice(filter(referee.is_right, theirs), ENTRANTS)}
        return {plan: time for plan, time in times.items() if is_ours(plan) or plan in kept}


def _time(bench: RangeBench, cell: Cell, entrants: list[Plan]) -> None:
    """A plan shows what it can gain only at a count that needs no tail."""
    if entrants:
        whole = (n for n in reversed(cell.counts.each) if not any(has_tail(x, n) for x in entrants))
        with bench.referee(next(whole, cell.counts.last)) as referee:
            allowed = (x for x in dict.fromkeys(entrants) if x not in referee.why_out)
            usable = filter(referee.bench.runs, allowed)
            rounds = referee.bench.rounds([DEFAULT, *usable], ROUNDS, SHORT_ROUND_US)
        cell.times = {plan: speedup(rounds, DEFAULT, plan) for plan in rounds}


def _best(times: dict[Plan, float], count: int) -> list[Plan]:
    """Returns so many from the library, and as many of our own."""
    ranking = [plan for plan in fastest_first(times) if plan != DEFAULT]
    return [x for ours in (False, True) for x in [p for p in ranking if is_ours(p) == ours][:count]]
