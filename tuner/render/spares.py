"""The rows that a table carries for token counts that were not listed.

Only quantised layers and experts have them, since any other's miss runs the library as it would.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from tuner.core.model import Call, Model
from tuner.core.plans.plan import Steps
from tuner.core.problem import Problem
from tuner.core.results.coverage import Coverage
from tuner.core.results.faults import Faults
from tuner.core.results.result import Outcome, Result
from tuner.core.target import Conditions
from tuner.core.tokens import Counts
from tuner.kernels import bands


class Spare(NamedTuple):
    layer: str
    counts: Counts
    problem: Problem  # at the last count
    steps: Steps
    workspace_bytes: int


def band_rows(model: Model, architecture: int, faults: Collection[Faults]) -> list[Spare]:
    """Returns the default's bands for Hopper, or for any card.

    A layer has none if one was ever found wrong. Its default is then the one for any strides.
    """
    layers: dict[Problem, str] = {}
    for layer in model.layers:
        if (kind := layer.linear or layer.experts) and kind.problem(1).is_beyond_library:
            layers.setdefault(kind.problem(1), layer.name)
    size = model.conditions.workspace_bytes
    return [
        Spare(name, counts, replace(p, n=counts.last), steps, size)
        for p, name in layers.items()
        if not any(bands.is_band(x.plan) for known in faults for x in known.about(p))
        for counts, steps in bands.bands_of(p, size, architecture)
    ]


def neighbour_rows(model: Model, coverage: Coverage) -> list[Spare]:
    """Returns each winner that was checked at counts which its layer does not list.

    The nearest above a count comes first.
    """
    calls = (x for x in model.calls if x.problem.is_beyond_library and x.tokens)
    found: dict[tuple[Problem, Counts], Spare] = {}
    for call in calls:
        for counts, outcome, conditions in _checked(call, model.conditions, coverage):
            if isinstance(steps := outcome.winner.plan, Steps):
                p, size = replace(call.problem, n=counts.last), conditions.workspace_bytes
                found.setdefault((p, counts), Spare(call.layer, counts, p, steps, size))
    return sorted(found.values(), key=lambda x: x.counts.last)


def _checked(
    call: Call, conditions: Conditions, coverage: Coverage
) -> Iterator[tuple[Counts, Outcome, Conditions]]:
    results = coverage.results_for(call, conditions)
    if results and isinstance(own := results[0], Result):
        if own.reach and own.reach < own.problem.n:
            yield Counts(own.reach, own.problem.n), own, own.conditions
    elif tokens := call.token_range:
        # A stored range may go on beyond the counts that it serves here.
        for source in (x.source for x in coverage.portions(tokens, conditions) if x.source):
            for x in source.intervals:
                if x.counts.meets(tokens.counts) and not tokens.counts.holds(x.counts):
                    yield x.counts, x, source.conditions_of(x)
