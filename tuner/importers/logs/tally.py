"""Counts the calls in a log, and the lines that were not understood or took an assumption."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from types import ModuleType

from tuner.core.problem import Problem
from tuner.importers.logs.logged_gemm import CUT_SHORT, LoggedGemm

BATCH = 512
MAX_REASONS = 12


@dataclass
class _Lines:
    first: int
    count: int = 0


@dataclass
class Tally:
    formats: Sequence[ModuleType]
    most: int  # how many of the costliest problems are sure to be kept
    calls: Counter[tuple[str, LoggedGemm]] = field(default_factory=Counter)  # by format
    seen_formats: set[str] = field(default_factory=set)
    dropped_calls: int = 0
    _unread: dict[str, _Lines] = field(default_factory=dict)
    _assumed: dict[tuple[str, bool], _Lines] = field(default_factory=dict)
    _early: _Lines | None = None  # those that end where an older release ended them
    _ends_inside: int = 0  # the last line, if it has no newline and no format claims it

    def read(self, lines: Iterator[str]) -> None:
        """Takes the lines in batches, so that one that repeats is parsed once."""
        start, last = 1, ""
        while batch := [*islice(lines, BATCH)]:
            for kind in self.formats:
                for line, repeats in Counter([x for x in batch if kind.MARK in x]).items():
                    if not (found := _read_line(kind, line)):
                        continue
                    self.seen_formats.add(kind.NAME)
                    if not isinstance(found, str):
                        self.calls[kind.NAME, found] += repeats
                    if isinstance(found, str) or found.assumed:
                        self._remark(found, repeats, start + batch.index(line))
            if len(self.calls) > 2 * self.most:
                self._forget_cheapest()
            start, last = start + len(batch), batch[-1]
        is_claimed = any(x.MARK in last and _read_line(x, last) for x in self.formats)
        if last.strip() and not last.endswith("\n") and not is_claimed:
            self._ends_inside = start - 1
        self._drop_early_ends()

    def notes(self) -> list[str]:
        notes = [
            f"Not understood: {x.count} of the lines that look like GEMMs, from line {x.first}: "
            f"{reason}."
            for reason, x in self._unread.items()
        ]
        if self._ends_inside:
            notes.append(f"The log may be cut short: it ends inside line {self._ends_inside}.")
        return notes + [
            f"In {x.count} of the lines, from line {x.first}: {assumption}."
            for (assumption, _), x in self._assumed.items()
        ]

    def drop_echoes(self, name: str, of: str) -> int:
        """Drops the calls in format `name` that format `of` has too, and returns their number."""
        told: Counter[object] = Counter()
        for (source, seen), calls in self.calls.items():
            if source == of:
                told[_shape(seen.problem)] += calls
        echoes: Counter[tuple[str, LoggedGemm]] = Counter()
        for (source, seen), calls in self.calls.items():
            if source == name:
                echoes[source, seen] = min(calls, told[_shape(seen.problem)])
                told[_shape(seen.problem)] -= echoes[source, seen]
        self.calls -= echoes
        return echoes.total()

    def costliest_first(self) -> list[tuple[Problem, int, float]]:
        """Returns each problem with its calls and their microseconds."""
        totals: dict[Problem, tuple[int, float]] = {}
        for (_, seen), calls in self.calls.items():
            before = totals.get(seen.problem, (0, 0))
            totals[seen.problem] = before[0] + calls, before[1] + calls * seen.cost_us
        return sorted(((p, *x) for p, x in totals.items()), key=lambda x: -x[2])

    def _remark(self, found: LoggedGemm | str, lines: int, first: int) -> None:
        if isinstance(found, str):
            self._not_understood(found, lines, first)
            return
        for assumption in found.assumed:
            self._assumed.setdefault((assumption, found.ends_early), _Lines(first)).count += lines
        if found.ends_early:
            self._early = self._early or _Lines(first)
            self._early.count += lines

    def _not_understood(self, reason: str, lines: int, first: int) -> None:
        if reason not in self._unread and len(self._unread) >= MAX_REASONS:
            reason = "other causes"
        tallied = self._unread.setdefault(reason, _Lines(first))
        tallied.first, tallied.count = min(tallied.first, first), tallied.count + lines

    def _drop_early_ends(self) -> None:
        """One release wrote the log, so beside full lines, those that end early were cut."""
        early = [key for key in self.calls if key[1].ends_early]
        full = {source for source, seen in self.calls if not seen.ends_early}
        if self._early and any(source in full for source, _ in early):
            for key in early:
                del self.calls[key]
            self._assumed = {key: x for key, x in self._assumed.items() if not key[1]}
            self._not_understood(CUT_SHORT, self._early.count, self._early.first)

    def _forget_cheapest(self) -> None:
        ranked = sorted(self.calls, key=lambda key: self.calls[key] * key[1].cost_us)
        self.dropped_calls += sum(self.calls.pop(key) for key in ranked[: -self.most])


def _read_line(kind: ModuleType, line: str) -> LoggedGemm | str | None:
    found: LoggedGemm | str | None = kind.read(line)
    # Where a second call begins inside a line, the first lost its end.
    return CUT_SHORT if found and line.count(kind.MARK) > 1 else found


def _shape(p: Problem) -> object:
    """Returns the parts of a problem that every format of log tells alike."""
    return p.m, p.n, p.k, p.batch, p.lda, p.ldb, p.accumulate, p.epilogue, p.dtype.size
