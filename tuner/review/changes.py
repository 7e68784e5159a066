"""What differs between two sets of one target's results, in words."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

from tuner.core.problem import Problem
from tuner.core.results.coverage import Coverage, kin_of
from tuner.core.results.result import Interval, Outcome, RangeResult, Result, Results
from tuner.core.target import MAX_WORKSPACE, Conditions
from tuner.core.tokens import Counts, Subject
from tuner.kernels.workspace import Fitted

# The same plan's times in two runs on one card lie this near each other.
NOISE = 1.05


class Change(NamedTuple):
    kind: str  # new, gone, winner, slower or faster
    subject: Subject
    conditions: Conditions
    words: str


def changes(old: Results, new: Results) -> list[Change]:
    """Ranges are compared count by count, so it does not matter how each is cut into parts."""
    before, after = Coverage(old), Coverage(new)
    found = [
        Change(change[0], *key, change[1])
        for key, result in (old | new).items()
        if isinstance(result, Result)
        and (change := _change(partial(_single, result.problem), key[1], before, after))
    ]
    ranges: dict[Hashable, list[RangeResult]] = {}
    for result in (*old.values(), *new.values()):
        if isinstance(result, RangeResult):
            ranges.setdefault(kin_of(result.range, result.conditions), []).append(result)
    for kin in ranges.values():
        found += _in_ranges(kin, before, after)
    return found


def _single(p: Problem, side: Coverage, conditions: Conditions) -> Result | None:
    return side.single((p, conditions))


def _in_ranges(kin: list[RangeResult], before: Coverage, after: Coverage) -> Iterator[Change]:
    tokens, conditions = kin[0].range, kin[0].conditions
    span = Counts(min(x.range.first for x in kin), max(x.range.last for x in kin))
    earlier = (x.result for x in before.portions(tokens.over(span), _of_any_size(conditions)))
    cells = span.cut_around(y.counts for x in (*kin, *earlier) if x for y in x.intervals)

    def interval(cell: Counts, side: Coverage, conditions: Conditions) -> Interval | None:
        source = side.portions(tokens.over(cell), conditions)[0].source
        return source.interval_of(cell.first) if source else None

    def change_in(cell: Counts) -> tuple[str, str] | None:
        return _change(partial(interval, cell), conditions, before, after)

    for change, group in groupby(cells, change_in):
        run = [*group]
        if change:
            counts = Counts(run[0].first, run[-1].last)
            yield Change(change[0], tokens.over(counts), conditions, change[1])


def _change(
    outcome: Callable[[Coverage, Conditions], Outcome | None],
    conditions: Conditions,
    before: Coverage,
    after: Coverage,
) -> tuple[str, str] | None:
    """A result in a new workspace is held against an earlier one, which it may have displaced."""
    old, new = outcome(before, conditions), outcome(after, conditions)
    displaced = outcome(before, _of_any_size(conditions)) if new and not old else None
    if displaced and (change := _compared(displaced, new)):
        return change[0], f"{change[1]} with another workspace"
    return _compared(old, new)


def _of_any_size(conditions: Conditions) -> Conditions:
    return conditions.as_kind(Fitted, MAX_WORKSPACE)


def _compared(old: Outcome | None, new: Outcome | None) -> tuple[str, str] | None:
    if not (old and new):
        return ("new", _described(new)) if new else ("gone", _described(old)) if old else None
    if old.winner.plan != new.winner.plan:
        same_words = old.winner.summary == new.winner.summary
        was = f"another source, {_timed(old)}" if same_words else _described(old)
        return "winner", f"{_described(new)}; was {was}"
    # Intervals that end at different counts have their times at different counts.
    if _timed_at(old) != _timed_at(new):
        return None
    ratio = new.winner.microseconds / old.winner.microseconds
    if 1 / NOISE <= ratio <= NOISE:
        return None
    return "slower" if ratio > 1 else "faster", f"{_described(new)}; was {_timed(old)}"


def _timed_at(outcome: Outcome) -> int | None:
    return outcome.timed_at if isinstance(outcome, Interval) else None


def _timed(outcome: Outcome) -> str:
    at = f" at {outcome.timed_at}" if isinstance(outcome, Interval) else ""
    return f"{outcome.winner.microseconds:.2f} us{at}, {outcome.speedup:.2f}x"


def _described(outcome: Outcome) -> str:
    return f"{outcome.winner.summary} ({_timed(outcome)})"
