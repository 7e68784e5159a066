"""Counts calls by what became of them, and tells a user."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from tuner.core.errors import InputError
from tuner.core.files import holds, write_if_changed
from tuner.core.problem import Problem
from tuner.core.target import Conditions
from tuner.importers.misses import draft_misses
from tuner.runtime.tables import Tables

_MOST_SHAPES, _MOST_COUNTS = 12, 8  # that are shown under one heading, and on one line


class Fate(NamedTuple):
    """What became of a call."""

    reason: str  # why no plan ran
    is_miss: bool = False  # tuning the shape would cure it


class Absent(NamedTuple):
    """A module that is not switched, as no row has its shape."""

    reason: str
    problem: Problem  # at one token


RAN = Fate("")
NO_GRAPH = Fate("no CUDA graph was being captured, and the call is short")
UNBEATEN = Fate("nothing beat the default")

# A fate, the problem at one token or else some words, and a token count or else 0.
Calls = Counter[tuple[Fate, Problem | str, int]]


class Ledger:
    def __init__(self, conditions: Conditions) -> None:
        self.conditions = conditions  # that a config of its misses is to have
        self._counts: dict[tuple[Fate, Problem | str], defaultdict[int, int]] = {}

    def counts(self, fate: Fate, shape: Problem | str) -> defaultdict[int, int]:
        """Returns the calls by token count. An eager layer keeps this, to save looking it up."""
        return self._counts.setdefault((fate, shape), defaultdict(int))

    def calls(self) -> Calls:
        found: Calls = Counter()
        for key, counts in self._counts.copy().items():
            for tokens, calls in counts.copy().items():
                found[*key, int(tokens)] += calls  # under `torch.jit.trace` it is a tensor
        return found


@cache
def ledger_of(tables: Tables) -> Ledger:
    """Returns the one ledger of all their switched layers, as like ones share compiled code."""
    return Ledger(tables.conditions_of_misses)


class Usage:
    """Tells which calls ran a tuned plan, and why the others did not. A replay is not a call."""

    def __init__(
        self, ledger: Ledger, notes: Iterable[str] = (), absent: Iterable[Problem] = ()
    ) -> None:
        """`absent` are the problems, at one token, of layers whose calls are not seen."""
        self._ledger, self._before = ledger, ledger.calls()
        self._notes, self._absent = tuple(notes), tuple(absent)

    @property
    def ran(self) -> int:
        """How many calls ran a tuned plan."""
        return sum(calls for (fate, *_), calls in self._calls().items() if fate == RAN)

    @property
    def left(self) -> dict[str, int]:
        """How many calls ran no tuned plan, by reason."""
        reasons: Counter[str] = Counter()
        for (fate, *_), calls in self._calls().items():
            reasons[fate.reason] += calls
        return {reason: calls for reason, calls in reasons.most_common() if reason}

    def write_config(self, path: str | PathLike[str], *, force: bool = False) -> bool:
        """Writes the shapes that missed, for `gemm-tuner tune`. With none, it returns False."""
        if not isinstance(path, str | PathLike):
            raise InputError(f"the path must be text or a Path, not {path!r}")
        if not (missed := self._missed()):
            return False
        text, file = draft_misses(missed, self._ledger.conditions).text(), Path(path)
        if file.exists() and not (force or holds(file, text)):
            raise InputError(f"{file} exists and differs; choose another name, or pass force=True")
        write_if_changed(file, text)
        return True

    def __str__(self) -> str:
        calls, ran, left = self._calls(), self.ran, self.left
        lines = [f"{ran:,} of {calls.total():,} calls ran a tuned plan", *_shapes(calls, "")]
        for reason, count in left.items():
            lines += [f"{count:,} did not: {reason}", *_shapes(calls, reason)]
        return "\n".join([*lines, *self._notes])

    def __repr__(self) -> str:
        return f"Usage(ran={self.ran}, left={self.left})"

    def _calls(self) -> Calls:
        return self._ledger.calls() - self._before

    def _missed(self) -> dict[Problem, set[int]]:
        """An absent layer takes the token counts that the others saw, in graphs if any were."""
        missed, eager, captured = defaultdict(set), set[int](), set[int]()
        for fate, shape, tokens in self._calls():
            if isinstance(shape, Problem) and tokens:
                (eager if fate == NO_GRAPH else captured).add(tokens)
                if fate.is_miss:
                    missed[shape].add(tokens)
        if self._absent and not (captured or eager):
            raise InputError("no token count has been seen; use `gemm-tuner import` on the model")
        return missed | dict.fromkeys(self._absent, captured or eager)


def _shapes(calls: Calls, reason: str) -> list[str]:
    """Returns a line for each shape that had this fate, the most often called first."""
    totals: Counter[Problem | str] = Counter()
    counts = defaultdict(set)
    for (fate, shape, tokens), number in calls.items():
        if fate.reason == reason:
            totals[shape] += number
            counts[shape].add(tokens)
    lines = [
        f"{number:10,}  {_in_words(shape, sorted(counts[shape] - {0}))}"
        for shape, number in totals.most_common(_MOST_SHAPES)
    ]
    if more := len(totals) - len(lines):
        lines.append(f"{'':10}  and {more} more shapes")
    return lines


def _in_words(shape: Problem | str, counts: list[int]) -> str:
    if isinstance(shape, str):
        return shape
    listed = ", ".join(map(str, counts)) or "?"
    if len(counts) > _MOST_COUNTS:
        listed = f"{len(counts)} counts in {counts[0]}..{counts[-1]}"
    if not shape.is_linear:
        return f"{shape.describe(n='n')}, at n = {listed}"
    sizes = f"{shape.m}x{shape.k}"
    if shape.experts:
        sizes = f"{shape.router.describe('experts')}, hidden {shape.k}, intermediate {shape.inner}"
    extras = {
        "a bias": shape.epilogue.has_bias,
        f"gate_limit {shape.gate_limit:g}": bool(shape.gate_limit),
        "a residual": shape.residual,
        "weights in_out": shape.transa == "N",
        f"ldx {shape.ldb}": shape.ldb != shape.k,
        f"ldy {shape.ldc}": shape.ldc != shape.outputs,
    }
    words = [f"{shape.inputs} {sizes}", *(f"with {x}" for x in extras if extras[x]), f"at {listed}"]
    return ", ".join(words) + (" token" if counts == [1] else " tokens")
