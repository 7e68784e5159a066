"""Which stored results serve a call. Ranges compose: any that overlap its counts may take part."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from tuner.core.model import Call
from tuner.core.results.result import (
    Effort,
    Interval,
    Key,
    RangeResult,
    Result,
    Results,
    merit,
    thoroughness,
)
from tuner.core.target import Conditions
from tuner.core.tokens import Counts, TokenRange, as_range, is_power_of_two


class Portion(NamedTuple):
    """Counts that one stored range serves, or that none does."""

    counts: Counts
    source: RangeResult | None

    @property
    def result(self) -> RangeResult | None:
        return self.source and _clipped(self.source, self.counts)


class Coverage:
    def __init__(self, results: Results) -> None:
        self._results, self._lenders = {**results}, dict[Key, Key]()
        for key, result in results.items():
            if (lent := _lent(result)) and _is_needed(lent, results.get(lent.key)):
                self._results[lent.key], self._lenders[lent.key] = lent, key
        self._ranges: dict[Hashable, list[RangeResult]] = {}
        for result in self._results.values():
            if isinstance(result, RangeResult):
                self._ranges.setdefault(kin_of(result.range, result.conditions), []).append(result)

    def single(self, key: Key) -> Result | None:
        """Returns the result of one problem that is stored under that key, or lent to it."""
        return found if isinstance(found := self._results.get(key), Result) else None

    def portions(self, tokens: TokenRange, conditions: Conditions) -> list[Portion]:
        """Gives each count to the most thorough range that has it.

        Ranges overlap after a merge. Of equally thorough ones, that with these very ends serves.
        """

        def rank(x: RangeResult) -> tuple[object, ...]:
            return (
                _standing(x, x.key in self._lenders),
                thoroughness(x),
                x.range == tokens,
                x.range.counts,
            )

        stored = sorted(self._ranges.get(kin_of(tokens, conditions), []), key=rank, reverse=True)
        cells = tokens.counts.cut_around(x.range.counts for x in stored)

        def place_of(cell: Counts) -> int | None:
            serving = (i for i, x in enumerate(stored) if cell.first in x.range.counts.each)
            return next(serving, None)

        runs = ((place, [*run]) for place, run in groupby(cells, place_of))
        return [
            Portion(Counts(run[0].first, run[-1].last), None if place is None else stored[place])
            for place, run in runs
        ]

    def results_for(self, call: Call, conditions: Conditions) -> list[Result | RangeResult]:
        """Returns one for each unbroken run of the call's counts that is tuned."""
        own = self._results.get((call.subject, conditions))
        if isinstance(own, Result) and not self._yields_to_a_range(own, call):
            return [own]
        if not self._ranges or not (tokens := call.token_range):
            return []
        runs = groupby((part.result for part in self.portions(tokens, conditions)), bool)
        return [_joined([*filter(None, run)]) for is_tuned, run in runs if is_tuned]

    def whole(self, call: Call, conditions: Conditions) -> Result | RangeResult | None:
        """Returns the call's result, or None unless every count is tuned."""
        found = self.results_for(call, conditions)
        whole = (x for x in found if isinstance(x, Result) or x.range.counts == call.tokens)
        return next(whole, None)

    def served(self, calls: Mapping[Key, Sequence[Call]]) -> Results:
        """Returns a result for each key whose calls are all tuned at every count."""
        found = {key: [self.whole(x, key[1]) for x in group] for key, group in calls.items()}
        return {key: each[0] for key, each in found.items() if each[0] and all(each)}

    def similar(self, key: Key) -> tuple[Result, ...]:
        """Returns a problem's results at the nearest n on each side, within a doubling."""
        problem, conditions = key
        if isinstance(problem, TokenRange):
            return ()
        kin = self._singles.get(kin_of(TokenRange(problem, 1), conditions), {})
        below = max((n for n in kin if problem.n / 2 <= n < problem.n), default=None)
        above = min((n for n in kin if problem.n < n <= 2 * problem.n), default=None)
        return tuple(kin[n] for n in (below, above) if n)

    @cached_property
    def _singles(self) -> dict[Hashable, dict[int, Result]]:
        """Holds the complete results of single problems, by kin and then by n."""
        singles: dict[Hashable, dict[int, Result]] = {}
        for x in self._results.values():
            if isinstance(x, Result) and not x.cut_short:
                kin = kin_of(TokenRange(x.problem, 1), x.conditions)
                singles.setdefault(kin, {})[x.problem.n] = x
        return singles

    def keys_used(self, call: Call, conditions: Conditions) -> list[Key]:
        """Returns the keys under which the call's results are stored."""
        return [self._lenders.get(key, key) for key in self._serving(call, conditions)]

    def _serving(self, call: Call, conditions: Conditions) -> list[Key]:
        """A count's own result is always in use, since it has the classic id."""
        own = self._results.get((call.subject, conditions))
        keys = [own.key] if isinstance(own, Result) else []
        if isinstance(own, Result) and not self._yields_to_a_range(own, call):
            return keys
        parts = self.portions(call.token_range, conditions) if call.token_range else []
        return keys + [part.source.key for part in parts if part.source]

    def _yields_to_a_range(self, own: Result, call: Call) -> bool:
        is_lent = own.key in self._lenders
        if not ((own.cut_short or is_lent) and call.token_range):
            return False
        (part,) = self.portions(call.token_range, own.conditions)
        if not (source := part.source) or source.cut_short:
            return False
        return own.cut_short or _standing(source, source.key in self._lenders) > _standing(
            own, True
        )


def keep_best(results: Results, result: Result | RangeResult) -> None:
    """Adds a result, unless a better one has its key."""
    if results.setdefault(result.key, result) != result:
        results[result.key] = max(results[result.key], result, key=merit)


def supersede(results: Results, new: Result | RangeResult) -> None:
    """Gives a new result its counts. One that was cut short takes none from a complete one."""

    def stays(old: Result | RangeResult) -> bool:
        return new.cut_short and not old.cut_short

    if isinstance(new, RangeResult):
        kin = kin_of(new.range, new.conditions)
        ranges = [x for x in results.values() if isinstance(x, RangeResult) and not stays(x)]
        meeting = (x for x in ranges if x.range.counts.meets(new.range.counts))
        replaced = [x for x in meeting if kin_of(x.range, x.conditions) == kin]
        for old in replaced:
            del results[old.key]
        for old in replaced:
            for counts in old.range.counts.cut_around([new.range.counts]):
                if not counts.meets(new.range.counts):
                    keep_best(results, _clipped(old, counts))
    if new.key not in results or not stays(results[new.key]):
        results[new.key] = new


def parts_of(result: RangeResult, intervals: Sequence[Interval]) -> list[RangeResult]:
    """Returns a result for each unbroken run of these intervals."""
    runs: list[list[Interval]] = []
    for interval in intervals:
        if not runs or runs[-1][-1].last + 1 < interval.first:
            runs.append([])
        runs[-1].append(interval)
    return [
        replace(result, range=result.range.over(Counts(x[0].first, x[-1].last)), intervals=(*x,))
        for x in runs
    ]


def kin_of(tokens: TokenRange, conditions: Conditions) -> Hashable:
    """Returns a key that all ranges of one problem share."""
    p, axis = tokens.problem, tokens.axis
    return axis, conditions, *(getattr(p, x.name) for x in fields(p) if x.name != axis)


def _lent(result: Result | RangeResult) -> Result | RangeResult | None:
    """Plans for FP8 experts that take x as it is also serve those that may round it.

    The families that round have had no turn at it, so `tune` measures again where they apply.
    """
    p = as_range(result.key[0]).problem
    if not (p.experts and p.quantization.is_fp8) or p.quantize_inputs:
        return None
    p = replace(p, quantize_inputs=True)
    if isinstance(result, Result):
        return replace(result, problem=p)
    return replace(result, range=replace(result.range, problem=p))


def _standing(result: Result | RangeResult, is_lent: bool) -> tuple[bool, bool, bool]:
    """A lent result gives way to a key's own, unless that was cut short or tried no family."""
    return not result.cut_short, bool(result.families), not is_lent


def _is_needed(lent: Result | RangeResult, own: Result | RangeResult | None) -> bool:
    return not own or _standing(lent, True) > _standing(own, False)


def _clipped(result: RangeResult, counts: Counts) -> RangeResult:
    """A plan that won an interval has won each part of it."""
    if counts == result.range.counts:
        return result
    first, last = counts
    intervals = (
        replace(x, first=max(x.first, first), last=min(x.last, last), cut_from=_cut(x, last))
        for x in result.intervals
        if x.counts.meets(counts)
    )
    return replace(result, range=result.range.over(counts), intervals=tuple(intervals))


def _cut(interval: Interval, last: int) -> int:
    return interval.timed_at if last < interval.last else interval.cut_from


def _joined(parts: list[RangeResult]) -> RangeResult:
    if len(parts) == 1:
        return parts[0]
    anchors = {x.tokens: x for part in reversed(parts) for x in part.powers_of_two}
    anchors = {n: x for n, x in anchors.items() if is_power_of_two(n) or n == max(anchors)}
    runs = groupby((x for part in parts for x in part.intervals), _row_of)
    return RangeResult(
        range=replace(parts[-1].range, first=parts[0].range.first),
        conditions=parts[0].conditions,
        effort=min((x.effort for x in parts), key=[*Effort].index),
        cut_short=any(x.cut_short for x in parts),
        plans_tried=sum(x.plans_tried for x in parts),
        families={name: digest for x in parts for name, digest in x.families.items()},
        intervals=tuple(Interval.joining([*run]) for _, run in runs),
        powers_of_two=tuple(anchors[count] for count in sorted(anchors)),
        rejects=tuple(dict.fromkeys(x for part in parts for x in part.rejects)),
        warnings=tuple(dict.fromkeys(x for part in parts for x in part.warnings)),
    )


def _row_of(x: Interval) -> object:
    """Neighbours that agree in this would render as the same row."""
    return x.winner.plan, x.best_library.plan, x.default_is_wrong, x.default_is_heuristic
