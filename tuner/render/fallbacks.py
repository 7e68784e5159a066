"""The rows that a table carries for token counts that were not listed.

Without `batch_invariant` only quantised layers and experts have them, since any other's miss runs
the library as it would.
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
from tuner.kernels.cards import ANY_CARD, HOPPER

_ENOUGH_TOKENS = 512  # from which on the general form loses little


class Fallback(NamedTuple):
    layer: str
    counts: Counts
    problem: Problem  # at the last count
    steps: Steps
    workspace_bytes: int


def band_rows(model: Model, architecture: int, faults: Collection[Faults]) -> list[Fallback]:
    """Returns the default's bands for Hopper, or for any card.

    A layer has none if one was found wrong. Its default is then the general form.
    """
    size = model.conditions.workspace_bytes
    return [
        Fallback(name, counts, replace(p, n=counts.last), steps, size)
        for p, name in _layers(model).items()
        if not _were_wrong(model, p, faults)
        for counts, steps in bands.bands_of(p, size, architecture, model.conditions.batch_invariant)
    ]


def gaps_in_bands(model: Model, faults: Collection[Faults]) -> Iterator[str]:
    """Tells of each layer whose default, on some card, is slow at a count that is not tuned."""
    size, is_invariant = model.conditions.workspace_bytes, model.conditions.batch_invariant
    for p, name in _layers(model).items():
        if _were_wrong(model, p, faults):
            fate = "refused" if is_invariant else "slow"
            yield f"a band of {name}'s default was found wrong, so its untuned counts are {fate}"
            continue
        each = [bands.bands_of(p, size, x, is_invariant) for x in (HOPPER, ANY_CARD)]
        if is_invariant and not all(each):
            yield f"{name} has no batch-invariant plan {'off Hopper' if each[0] else 'on any card'}"
        elif all(each) and (last := min(x[-1].counts.last for x in each)) < _ENOUGH_TOKENS:
            why = "its rows are not multiples of 16 bytes, or the workspace is small"
            yield f"{name} is slow at untuned counts above {last}, since {why}"


def _layers(model: Model) -> dict[Problem, str]:
    """Returns the first name of each shape that has bands."""
    layers: dict[Problem, str] = {}
    for layer in model.layers:
        kind = layer.linear or layer.experts
        if kind and (kind.problem(1).is_beyond_library or model.conditions.batch_invariant):
            layers.setdefault(kind.problem(1), layer.name)
    return layers


def _were_wrong(model: Model, p: Problem, faults: Collection[Faults]) -> bool:
    known = [x for each in faults for x in each.about(p)]
    return any(bands.was_wrong(known, model.conditions, x) for x in (HOPPER, ANY_CARD))


def neighbour_rows(model: Model, coverage: Coverage) -> list[Fallback]:
    """Returns each winner that was checked at counts which its layer does not list.

    The nearest above a count comes first.
    """
    calls = (x for x in model.calls if x.problem.is_beyond_library and x.tokens)
    found: dict[tuple[Problem, Counts], Fallback] = {}
    for call in calls:
        for counts, outcome, conditions in _checked(call, model.conditions, coverage):
            if isinstance(steps := outcome.winner.plan, Steps):
                p, size = replace(call.problem, n=counts.last), conditions.workspace_bytes
                found.setdefault((p, counts), Fallback(call.layer, counts, p, steps, size))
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
