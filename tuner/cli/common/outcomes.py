"""The table that `gemm-tuner tune` ends with."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import geometric_mean

from tuner.cli.common.console import plural, print_table, say
from tuner.cli.common.notes import say_caveats
from tuner.core.model import Call
from tuner.core.results.coverage import Coverage
from tuner.core.results.result import Interval, Key, Outcome, RangeResult, Result, Results, Search
from tuner.core.target import Conditions
from tuner.core.tokens import Counts
from tuner.tuning.agenda import label

_HEADERS = "layer", "problem", "default us", "winner us", "speed-up", "TFLOP/s", "ceiling"


def print_outcomes(chosen: dict[Key, list[Call]], before: Coverage, after: Results) -> None:
    if not chosen:
        return
    rows = (row for key in chosen for row in _rows(chosen[key], key[1], before, after[key]))
    print_table(("layer", "problem", "winner", "change"), (*_HEADERS, "change", "winner"), rows)
    for key, calls in chosen.items():
        if isinstance(result := after[key], RangeResult) and result.range == key[0]:
            intervals = plural(len(result.intervals), "interval")
            print(f"{label(calls)}: {result.speedup:.3f}x on log-uniform counts, in {intervals}")
    mean = geometric_mean(after[key].speedup for key in chosen)
    print(f"geometric mean: {mean:.3f}x over the default on {plural(len(chosen), 'problem')}")
    say_caveats(chosen)
    for key, calls in chosen.items():
        for warning in after[key].warnings:
            say(f"warning: {label(calls)}: {warning}")


def _rows(
    calls: list[Call], conditions: Conditions, before: Coverage, new: Result | RangeResult
) -> Iterator[tuple[str, ...]]:
    """A range has a row for each interval, with the times at its last count."""
    old = [(x, y) for x in before.results_for(calls[0], conditions) for y in x.outcomes]
    if isinstance(new, Result):
        yield _row(label(calls), new.problem, _change(next(iter(old), None), new, new), new)
        return
    for interval in new.intervals:
        counts = Counts(interval.first, interval.last)
        part = new.range.over(Counts(interval.first, interval.timed_at))
        same = (
            (x, y) for x, y in old if isinstance(y, Interval) and y.first <= counts.last <= y.last
        )
        change = _change(next(same, None), new, interval)
        yield _row(label([replace(call, tokens=counts) for call in calls]), part, change, interval)


def _change(before: tuple[Search, Outcome] | None, search: Search, new: Outcome) -> str:
    if before is None:
        return "new"
    earlier, old = before
    if old.winner.plan != new.winner.plan:
        return "replaced"
    if earlier.conditions_of(old).workspace_bytes < search.conditions_of(new).workspace_bytes:
        return "more room"
    return "" if old == new else "kept"


def _row(name: str, subject: object, change: str, new: Outcome) -> tuple[str, ...]:
    return (
        name,
        str(subject),
        f"{new.default.microseconds:.2f}",
        f"{new.winner.microseconds:.2f}",
        f"{new.speedup:.3f}x",
        f"{new.rates.tflop_per_s:.1f}" if new.rates else "-",
        f"{new.rates.share_of_ceiling:.0%}" if new.rates else "-",
        change,
        new.winner.summary,
    )
