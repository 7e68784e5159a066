"""Which stored results serve a call. Ranges compose: any that overlap its counts may take part."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple, cast

from tuner.core.model import Call
from tuner.core.problem import Problem
from tuner.core.results.lending import Standing, lend, pool_of, standing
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
from tuner.core.tokens import Counts, Subject, TokenRange, as_range, is_power_of_two


class Portion(NamedTuple):
    """Counts that one stored range serves, or that none does."""

    counts: Counts
    source: RangeResult | None

    @property
    def result(self) -> RangeResult | None:
        return self.source and _clipped(self.source, self.counts)


class _Offer(NamedTuple):
    """A result as it would serve some call, and the key under which it is stored."""

    result: Result | RangeResult
    key: Key

    def standing_at(self, p: Problem, conditions: Conditions) -> Standing:
        return standing(self.result, self.key, (p, conditions.at(p)))


class Coverage:
    """Its methods take a config's conditions, by which results may be lent."""

    def __init__(self, results: Results) -> None:
        self._singles: dict[Hashable, dict[int, list[Result]]] = {}  # by pool, and then by n
        self._ranges: dict[Hashable, list[RangeResult]] = {}
        for x in results.values():
            if isinstance(x, RangeResult):
                self._ranges.setdefault(pool_of(x.range, x.conditions), []).append(x)
            else:
                pool = self._singles.setdefault(pool_of(TokenRange(x.problem, 1), x.conditions), {})
                pool.setdefault(x.problem.n, []).append(x)

    def single(self, key: Key) -> Result | None:
        """Returns the result of one problem that is stored under that key, or lent to it."""
        return cast(Result, offer.result) if (offer := self._single(*key)) else None

    def portions(self, tokens: TokenRange, conditions: Conditions) -> list[Portion]:
        return [
            Portion(counts, cast(RangeResult, offer.result) if offer else None)
            for counts, offer in self._portions(tokens, conditions)
        ]

    def results_for(self, call: Call, conditions: Conditions) -> list[Result | RangeResult]:
        """Returns one for each unbroken run of the call's counts that is tuned."""
        own = self._single(call.subject, conditions)
        if own and not self._yields_to_a_range(own, call, conditions):
            return [own.result]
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
        counts = self._singles.get(pool_of(TokenRange(problem, 1), conditions), {})
        near = (replace(problem, n=n) for n in counts if problem.n / 2 <= n <= 2 * problem.n)
        found = (self.single((x, conditions)) for x in near)
        kin = {x.problem.n: x for x in found if x and not x.cut_short}
        below = max((n for n in kin if n < problem.n), default=None)
        above = min((n for n in kin if n > problem.n), default=None)
        return tuple(kin[n] for n in (below, above) if n)

    def keys_used(self, call: Call, conditions: Conditions) -> list[Key]:
        """Returns the keys under which the call's results are stored.

        A count's own result is always in use, since it has the classic id.
        """
        own = self._single(call.subject, conditions)
        if own and not self._yields_to_a_range(own, call, conditions):
            return [own.key]
        parts = self._portions(call.token_range, conditions) if call.token_range else []
        return [x.key for x in (own, *(offer for _, offer in parts)) if x]

    def _single(self, p: Subject, conditions: Conditions) -> _Offer | None:
        if isinstance(p, TokenRange):
            return None
        stored = self._singles.get(pool_of(TokenRange(p, 1), conditions), {}).get(p.n, [])
        offers = _offers(stored, p, conditions)
        return max(offers, key=lambda x: _rank(x, p, conditions), default=None)

    def _portions(
        self, tokens: TokenRange, conditions: Conditions
    ) -> list[tuple[Counts, _Offer | None]]:
        """Gives each count to the most thorough range that has it."""
        stored = self._ranges.get(pool_of(tokens, conditions), [])
        offers = _offers(stored, tokens.problem, conditions)
        spans = [as_range(x.key[0]).counts for x in offers]
        sizes = tokens.counts.cut_after(conditions.sizes(tokens.problem))

        def place_of(cell: Counts) -> int | None:
            serving, p = (i for i, x in enumerate(spans) if x.holds(cell)), tokens.at(cell.last)
            return max(serving, key=lambda i: _rank(offers[i], p, conditions, tokens), default=None)

        cells = tokens.counts.cut_around([*spans, *sizes])
        runs = ((place, [*run]) for place, run in groupby(cells, place_of))
        return [
            (Counts(run[0].first, run[-1].last), None if place is None else offers[place])
            for place, run in runs
        ]

    def _yields_to_a_range(self, own: _Offer, call: Call, conditions: Conditions) -> bool:
        is_lent = own.key != (call.problem, conditions.at(call.problem))
        if not ((own.result.cut_short or is_lent) and call.token_range):
            return False
        ((_, other),) = self._portions(call.token_range, conditions)
        if not other or other.result.cut_short:
            return False
        return other.standing_at(call.problem, conditions) > own.standing_at(
            call.problem, conditions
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
    return tokens.fixed, conditions


def _offers(
    pool: Sequence[Result | RangeResult], p: Problem, conditions: Conditions
) -> list[_Offer]:
    return [_Offer(lent, x.key) for x in pool if (lent := lend(x, p, conditions))]


def _rank(
    offer: _Offer, p: Problem, conditions: Conditions, tokens: TokenRange | None = None
) -> tuple[object, ...]:
    """Ranges overlap after a merge. Of equally thorough ones, that with these very ends serves."""
    result, (subject, stored_under) = offer
    return (
        offer.standing_at(p, conditions),
        thoroughness(result),
        result.key[0] == tokens,
        as_range(subject).counts,
        stored_under,
    )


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
    intervals = (
        x
        if part.conditions == parts[0].conditions
        else replace(x, workspace_bytes=part.conditions.workspace_bytes)
        for part in parts
        for x in part.intervals
    )
    runs = groupby(intervals, _row_of)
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
    plans = x.winner.plan, x.best_library.plan
    return *plans, x.default_is_wrong, x.default_is_heuristic, x.workspace_bytes
