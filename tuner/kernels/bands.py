"""The kernels that a quantised or experts layer runs at a token count that was not tuned.

The counts are cut into a few bands, and a cost model picks a plan for each with no GPU. Hopper has
a set of its own, and every other card from sm_80 shares one. Under `batch_invariant` every layer
has bands, which reach every count and keep its order of sums.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from tuner.core.plans.plan import Plan, Steps
from tuner.core.problem import Problem
from tuner.core.results.faults import Fault
from tuner.core.target import Conditions
from tuner.core.tokens import Counts, as_range
from tuner.kernels.cards import ANY_CARD, FIRST_ARCHITECTURE, HOPPER
from tuner.kernels.experts import picks as experts
from tuner.kernels.invariant import linear as invariant
from tuner.kernels.linear import picks as linear

_FAMILY = "band"


class Band(NamedTuple):
    counts: Counts
    steps: Steps


def band_plan(
    p: Problem, workspace_bytes: int, architecture: int, is_invariant: bool = False
) -> Steps | None:
    """Returns the plan of the band that has p's count, if one does."""
    if not (p.is_beyond_library or is_invariant) or architecture < FIRST_ARCHITECTURE:
        return None
    own = HOPPER if architecture == HOPPER else ANY_CARD
    bands = bands_of(replace(p, n=1), workspace_bytes, own, is_invariant)
    steps = next((x.steps for x in bands if p.n <= x.counts.last), None)
    return steps if steps and steps.architecture <= architecture else None


@cache
def bands_of(
    p: Problem, workspace_bytes: int, architecture: int, is_invariant: bool = False
) -> list[Band]:
    """Takes a layer's problem at one token, and `HOPPER` or `ANY_CARD`. The bands start at 1."""
    if p.experts:
        picks = experts.picks(p, workspace_bytes, architecture, is_invariant)
    else:
        picks = (invariant if is_invariant else linear).picks(p, workspace_bytes, architecture)
    bands: list[Band] = []
    for last, steps in picks:
        first = bands[-1].counts.last + 1 if bands else 1
        bands.append(Band(Counts(first, last), replace(steps, family=_FAMILY)))
    return bands


def was_wrong(faults: Iterable[Fault], conditions: Conditions, architecture: int) -> bool:
    """Says whether one of these is the fault of a band that would be picked again today."""
    for fault in (x for x in faults if is_band(x.plan)):
        p = as_range(fault.subject).problem
        size = conditions.at(p).workspace_bytes
        if fault.plan == band_plan(p, size, architecture, conditions.batch_invariant):
            return True
    return False


def is_band(plan: Plan) -> bool:
    return isinstance(plan, Steps) and plan.family == _FAMILY
