"""Tells a user which of a model's layers we run, and writes those that tuning would add."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tuner.core.errors import InputError
from tuner.core.files import holds, write_if_changed
from tuner.core.problem import Problem
from tuner.core.target import Conditions
from tuner.core.tokens import Counts
from tuner.importers.misses import draft_misses

# A layer's problem at one token, and the counts at which it should be tuned.
Miss = tuple[Problem, Counts]
_VERBS = "runs", "may run", "leaves"  # in the order of the log


class Outcome(NamedTuple):
    """What became of one module."""

    path: str
    weight_bytes: int
    is_ours: bool
    words: str  # at which counts we run it, or else why we do not
    miss: Miss | None = None
    unless: str = ""  # when the engine runs it all the same, which only a call can tell

    @property
    def verb(self) -> str:
        return "leaves" if not self.is_ours else "may run" if self.unless else "runs"


def summary(model: str, outcomes: list[Outcome]) -> str:
    """Returns a headline, and a line for each kind of layer, with the largest first."""
    total = sum(x.weight_bytes for x in outcomes) or 1
    kinds: dict[tuple[str, str], list[Outcome]] = defaultdict(list)
    for x in outcomes:
        kinds[x.verb, f"{x.words}, unless {x.unless}" if x.unless else x.words].append(x)

    def share(some: Iterable[Outcome]) -> float:
        return sum(x.weight_bytes for x in some) / total

    ours = share(x for x in outcomes if x.verb == "runs")
    lines = [f"gemm-tuner runs {ours:.1%} of the bytes of {model}'s matrices on this GPU"]
    for verb, words in sorted(kinds, key=lambda x: (_VERBS.index(x[0]), -share(kinds[x]))):
        names = ", ".join(dict.fromkeys(_short_name(x.path) for x in kinds[verb, words]))
        lines.append(f"  {verb:7} {share(kinds[verb, words]):6.1%}  {names}: {words}")
    return "\n".join(lines)


def _short_name(path: str) -> str:
    """Drops all up to a block's number, so that blocks share one name, and private wrappers."""
    return re.sub(r".*\.\d+\.|\b_\w+\.", "", path)


class MissesFile:
    """A config of the layers that tuning would add. A draft model's join its target's."""

    def __init__(self, conditions: Conditions) -> None:
        self._conditions, self._written = conditions, ""
        self._missed: dict[Problem, set[int]] = defaultdict(set)

    def add(self, path: Path, outcomes: list[Outcome]) -> str:
        """Returns what to tell the user. It raises `InputError` rather than replace their file."""
        for shape, counts in (x.miss for x in outcomes if x.miss):
            self._missed[shape].update(counts.each)
        if not self._missed:
            return f"tuning would add no layer, so {path} was not written"
        text = draft_misses(self._missed, self._conditions).text()
        is_ours = holds(path, text) or holds(path, self._written)
        if path.exists() and not is_ours:
            raise InputError(f"{path} exists and differs, so it was not written; name another")
        write_if_changed(path, text)
        self._written = text
        command = f"gemm-tuner tune {shlex.quote(str(path))} --cublas torch"
        return f"wrote what is not tuned; add it with `{command}`"
