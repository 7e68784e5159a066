"""The sweeps that a subject takes: one for a problem, and one at each anchor of a range."""

from dataclasses import dataclass
from typing import NamedTuple

from tuner.core.problem import Problem
from tuner.core.results.result import Effort
from tuner.core.tokens import Subject, TokenRange, is_power_of_two
from tuner.tuning.search.cells import anchors


@dataclass(frozen=True)
class Scope:
    """How an anchor's sweep differs from a single problem's."""

    short_races: bool = False  # it only names candidates, which other races then judge
    ragged: bool = False  # our plans serve any smaller n too
    stays_near: bool = False  # it only refines the plans that it starts from
    without: tuple[str, ...] = ()  # families


def scope_of(problem: Problem) -> Scope:
    """Where the library is no stand-in, one count's winner is made to serve those below it too."""
    return Scope(ragged=problem.is_beyond_library and problem.n > 1)


class SweepAt(NamedTuple):
    tokens: int
    problem: Problem
    effort: Effort
    scope: Scope


def sweeps_of(subject: Subject, effort: Effort) -> list[SweepAt]:
    if not isinstance(subject, TokenRange):
        return [SweepAt(subject.n, subject, effort, scope_of(subject))]
    return [_anchor(subject, count, effort) for count in anchors(subject.counts, effort)]


def _anchor(tokens: TokenRange, count: int, effort: Effort) -> SweepAt:
    # From 2 to 8 tokens the library has the same tiles, so one thorough search serves them.
    thorough = (is_power_of_two(count) and count not in (2, 4)) or count == tokens.last
    stays_near = effort is Effort.NORMAL and not thorough
    scope = Scope(short_races=True, ragged=count > tokens.first, stays_near=stays_near)
    return SweepAt(count, tokens.at(count), effort if thorough else effort.lesser, scope)
