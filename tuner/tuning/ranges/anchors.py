"""Searches a range at a few counts. Their leaders are the candidates for the counts between."""

import time
from dataclasses import replace

from tuner.backends.interface import Backend
from tuner.core.errors import TunerError
from tuner.core.results.faults import Faults
from tuner.core.results.result import Effort, Result
from tuner.core.target import Conditions
from tuner.core.tokens import TokenRange
from tuner.kernels import families
from tuner.tuning.scopes import sweeps_of
from tuner.tuning.sweep import sweep

# Where every effort builds kernels, and a defeat says something about larger counts.
TELLING = range(8, 33)


def search_anchors(
    tokens: TokenRange,
    backend: Backend,
    conditions: Conditions,
    effort: Effort,
    deadline: float,
    faults: Faults,
    library_only: bool,
) -> dict[int, Result]:
    """Goes from the fewest tokens up, since that is where most is gained if time runs out."""
    results: dict[int, Result] = {}
    searches = sweeps_of(tokens, effort)
    for index, search in enumerate(searches):
        share = (deadline - time.monotonic()) / (len(searches) - index)
        if results and share <= 0:
            break
        # Two defeats end the run of the families that only fall further behind.
        lost = [not x.library for n, x in results.items() if n in TELLING][-2:] == [True, True]
        faded = tuple(family.name for family in families() if lost and family.fades)
        try:
            results[search.tokens] = sweep(
                search.problem,
                backend,
                conditions,
                effort=search.effort,
                budget=max(share, 1e-9),
                faults=faults,
                similar=[*results.values()][-1:],
                library_only=library_only or tokens.axis != "n",
                scope=replace(search.scope, without=faded),
            )
        except TunerError as error:
            raise type(error)(f"at {search.tokens} tokens, {error}") from error
    return results
