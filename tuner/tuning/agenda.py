"""Decides what `tune` measures: only what is new, and a range in parts that are saved in turn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tuner.core.model import Call, Layer, Model
from tuner.core.results.coverage import Coverage, kin_of
from tuner.core.results.lending import is_cramped, to_improve_on
from tuner.core.results.result import UNFINISHED, Effort, Key, RangeResult, Result
from tuner.core.target import Conditions
from tuner.core.tokens import Counts, TokenRange, as_range
from tuner.results.target_folder import Knowledge
from tuner.tuning.families import families_for
from tuner.tuning.job import Job
from tuner.tuning.reach import wants_reach

# Each part takes about as long as the next. Kernels for few tokens all fall in the first.
_PART_ENDS = 64, *(2**i for i in range(8, 31))


@dataclass(frozen=True)
class TuneOptions:
    effort: Effort | None
    budget: float | None
    retune: bool
    library_only: bool

    def wants(self, stored: Result | RangeResult | None, architecture: int) -> bool:
        if not stored or self.retune or (stored.cut_short and self.budget is None):
            return True
        own = families_for(stored.key[0], architecture, stored.conditions.batch_invariant)
        families = [] if self.library_only else own
        turns = [stored.families.get(family.name) for family in families]
        if None in turns or (UNFINISHED in turns and self.budget is None):
            return True
        return bool(self.effort and self.effort.exceeds(stored.effort))

    def extends(self, stored: Result) -> bool:
        return wants_reach(stored, self.budget, self.library_only)


class Agenda:
    """Plans the jobs of one target."""

    def __init__(self, known: Knowledge, options: TuneOptions, architecture: int) -> None:
        self._results, self._faults = known
        self._coverage = Coverage(known.results)
        self._options, self._architecture = options, architecture
        self._planned: dict[object, list[Counts]] = {}  # by kin
        self.touched: set[Key] = set()  # the config's problems and ranges that its jobs measure

    def jobs(self, models: Sequence[Model], chosen: dict[Key, list[Call]]) -> list[Job]:
        """The widest ranges come first, since they may leave nothing to do for the rest."""
        alone = {x for model in models for layer in model.layers for x in _searched_alone(layer)}
        ranges = [(x, conditions) for x, conditions in chosen if isinstance(x, TokenRange)]
        ranges.sort(key=lambda key: -len(key[0].counts.each))
        jobs = [job for key in ranges for job in self._for_range(*key, chosen[key])]
        singles: dict[Key, Job] = {}  # configs whose tables differ in size may share one
        for key, calls in chosen.items():
            if isinstance(key[0], TokenRange):
                continue
            own = key[0], key[1].at(key[0])
            is_new = own not in self._results
            if is_new and alone.isdisjoint(calls) and self._a_range_will_do(key, calls):
                continue
            stored = self._coverage.single(key)
            if self._wants(stored, key[1]):
                self.touched.add(key)
                singles.setdefault(own, self._job(key, calls, stored))
            elif stored and stored == self._results.get(own) and self._options.extends(stored):
                self.touched.add(key)
                singles.setdefault(own, replace(self._job(key, calls, stored), searches=False))
        return [*jobs, *singles.values()]

    def _wants(self, stored: Result | RangeResult | None, conditions: Conditions) -> bool:
        may_gain = bool(stored and is_cramped(stored, conditions))
        return may_gain or self._options.wants(stored, self._architecture)

    def _planned_for(self, tokens: TokenRange, conditions: Conditions) -> list[Counts]:
        """Returns the counts that this run tunes with the workspace of the range's last."""
        return self._planned.setdefault(kin_of(tokens, conditions.at(tokens.problem)), [])

    def _for_range(
        self, tokens: TokenRange, conditions: Conditions, calls: list[Call]
    ) -> Iterator[Job]:
        needed, sizes = [], conditions.sizes(tokens.problem)
        portions = self._coverage.portions(tokens, conditions)
        for part in (x._replace(counts=y) for x in portions for y in x.counts.cut_after(sizes)):
            if not self._wants(part.result, conditions):
                continue
            self.touched.add((tokens, conditions))
            # A budget is for the whole, and is best spent on the fewest tokens first.
            ends = _PART_ENDS if self._options.budget is None else ()
            planned = self._planned_for(tokens.over(part.counts), conditions)
            new = [x for x in part.counts.cut_around(planned) if not _is_within(x, planned)]
            pieces = [counts for x in new for counts in x.cut_after(ends)]
            planned += pieces
            needed += [part._replace(counts=counts) for counts in pieces]
        for part in needed:
            own = [replace(call, tokens=part.counts) for call in calls]
            job = self._job((tokens.over(part.counts), conditions), own, part.result)
            budget = job.budget and job.budget / len(needed)
            yield replace(job, budget=budget, made_for=(tokens, conditions))

    def _a_range_will_do(self, key: Key, calls: list[Call]) -> bool:
        """Says whether a range serves a single count, now or once this run's ranges are tuned."""

        def serves(call: Call) -> bool:
            if not (tokens := call.token_range):
                return False
            if _is_within(tokens.counts, self._planned_for(tokens, key[1])):
                self.touched.add(key)
                return True
            return not self._wants(self._coverage.whole(call, key[1]), key[1])

        return all(map(serves, calls))

    def _job(self, key: Key, calls: list[Call], stored: Result | RangeResult | None) -> Job:
        asked = self._options
        return Job(
            key=(key[0], key[1].at(as_range(key[0]).problem)),
            made_for=key,
            label=f"{label(calls)}: {key[0]}",
            effort=asked.effort or Effort.NORMAL,
            budget=asked.budget,
            stored=stored and to_improve_on(stored, key[1]),
            faults=tuple(x for x in self._faults.about(key[0]) if not (x.crashed and asked.retune)),
            similar=self._coverage.similar(key),
            library_only=asked.library_only,
        )


def label(calls: Sequence[Call]) -> str:
    return f"{calls[0]} (+{len(calls) - 1})" if len(calls) > 1 else str(calls[0])


def _is_within(counts: Counts, others: list[Counts]) -> bool:
    return any(x.holds(counts) for x in others)


def _searched_alone(layer: Layer) -> list[Call]:
    """Returns its single counts, if it lists them beside a range or needs their classic ids."""
    singles = [call for call in layer.calls if not isinstance(call.subject, TokenRange)]
    return singles if len(singles) < len(layer.calls) else layer.classic_calls
