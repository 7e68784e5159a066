"""Searches a range at a few counts. Their leaders are the candidates for the counts between."""

import time
from typing import NamedTuple

from tuner.backends.interface import Backend
from tuner.core.errors import TunerError
from tuner.core.problem import Problem
from tuner.core.result import Effort, Result
from tuner.core.target import Conditions
from tuner.core.tokens import Subject, TokenRange, is_power_of_two
from tuner.kernels import families
from tuner.tuning.contest import SHORT_HEATS
from tuner.tuning.search.cells import anchors
from tuner.tuning.sweep import sweep

# Where every effort builds kernels, and a defeat says something about larger counts.
TELLING = range(8, 33)


class SweepAt(NamedTuple):
    tokens: int
    problem: Problem
    effort: Effort
    ragged: bool  # its plans serve the counts below too


def searches_of(subject: Subject, effort: Effort) -> list[SweepAt]:
    """A range's anchors, or a single problem's one."""
    if not isinstance(subject, TokenRange):
        return [SweepAt(subject.n, subject, effort, ragged=False)]
    return [
        SweepAt(count, subject.at(count), _effort_at(count, subject, effort), count > subject.first)
        for count in anchors(subject.counts, effort)
    ]


def _effort_at(count: int, tokens: TokenRange, effort: Effort) -> Effort:
    # From 2 to 8 tokens the library has the same tiles, so one thorough search serves them.
    thorough = (is_power_of_two(count) and count not in (2, 4)) or count == tokens.last
    return effort if thorough else effort.lesser


def search_anchors(
    tokens: TokenRange,
    backend: Backend,
    conditions: Conditions,
    effort: Effort,
    deadline: float,
    library_only: bool,
) -> dict[int, Result]:
    """From the fewest tokens up, since that is where most is gained if time runs out."""
    results: dict[int, Result] = {}
    searches = searches_of(tokens, effort)
    for index, search in enumerate(searches):
        share = (deadline - time.monotonic()) / (len(searches) - index)
        if results and share <= 0:
            break
        # Two defeats end the run of the families that only fall further behind.
        lost = [not x.library for n, x in results.items() if n in TELLING][-2:] == [True, True]
        try:
            results[search.tokens] = sweep(
                search.problem,
                backend,
                conditions,
                effort=search.effort,
                budget=max(share, 1e-9),
                similar=[*results.values()][-1:],
                stay_near=(effort, search.effort) == (Effort.NORMAL, Effort.QUICK),
                library_only=library_only or tokens.axis != "n",
                without=[family.name for family in families() if lost and family.fades],
                ragged=search.ragged,
                heats=SHORT_HEATS,
            )
        except TunerError as error:
            raise type(error)(f"at {search.tokens} tokens, {error}") from error
    return results
