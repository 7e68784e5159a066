"""The defaults that a table carries: those that need kernels of ours, on any card."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from tuner.core.model import Model
from tuner.core.plans.plan import Steps
from tuner.core.plans.sharing import DEFAULT_SHARES, default_share
from tuner.core.problem import MAX_SIZE, Problem
from tuner.core.tokens import Counts
from tuner.kernels.defaults import default_plan
from tuner.render.tables import Table


class DefaultSteps(NamedTuple):
    """A call takes the first of its layer's that is for as many tokens, or else the last."""

    problem: Problem  # at the most tokens that it is for, packed, and with no rounding
    workspace_bytes: int
    steps: Steps


def defaults_of(model: Model, tables: Iterable[Table]) -> list[DefaultSteps]:
    """Returns each layer's for one token, and enough others for its listed counts."""
    if model.conditions.batch_invariant:  # These would give other bits than its bands.
        return []
    defaults = _as_tuned(model)
    if model.conditions.is_fitted:
        won = {row.problem.any_call for table in tables for row in table.rows if not row.steps}
        defaults = _fewest(defaults, won)
    return [_for_one_share(x) for x in defaults]


def _for_one_share(default: DefaultSteps) -> DefaultSteps:
    """Limits it to the tokens that it holds, so that another config's takes more if it can."""
    tokens = min(default.problem.n, default.steps.sharing.tokens)
    return default._replace(problem=replace(default.problem, n=tokens))


def _fewest(defaults: list[DefaultSteps], won: set[Problem]) -> list[DefaultSteps]:
    """Drops those that a larger one can stand in for, since each has kernels to compile.

    A layer's least stays, for few tokens and for a small workspace that a C++ caller lends.
    All stay for a layer where the default has won, since a winner must run as it was checked.
    """
    least: dict[Problem, DefaultSteps] = {}
    largest: dict[tuple[Problem, int], DefaultSteps] = {}
    for x in sorted(defaults, key=lambda x: (x.problem.n, x.workspace_bytes)):
        p = x.problem
        least.setdefault(p.any_call, x)
        # Only the grids of experts grow with a share, so they keep one for each power of two.
        largest[p.any_call, default_share(p.n) if p.experts else 0] = x
    kept = {*least.values(), *largest.values()}
    return [x for x in defaults if x in kept or x.problem.any_call in won]


def _as_tuned(model: Model) -> list[DefaultSteps]:
    """Returns each layer's for one token, and those that tuning has at its listed counts."""
    found: dict[tuple[Problem, int, Steps], int] = {}
    for layer in model.layers:
        kind = layer.linear or layer.experts
        if not kind or not (p := kind.problem(1)).needs_our_kernels:
            continue
        listed = [Counts(1, 1), *(call.tokens for call in layer.calls if call.tokens)]
        cells = Counts(1, MAX_SIZE).cut_after([*DEFAULT_SHARES, *model.conditions.sizes(p)])
        ends = [x.last for x in cells if any(map(x.meets, listed))]
        # A gate's steps are the same at any count, since a launcher works out their shares.
        for n in ends if p.is_beyond_library else [1]:
            size = model.conditions.at(replace(p, n=n)).workspace_bytes
            key = p.any_call, size, default_plan(replace(p.any_call, n=n), size)
            found[key] = max(n, found.get(key, 0))
    return [DefaultSteps(replace(p, n=n), size, steps) for (p, size, steps), n in found.items()]
