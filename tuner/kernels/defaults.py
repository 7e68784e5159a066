"""The default of a layer that the library cannot start on. It is steps of ours, for any card."""

from dataclasses import replace

from tuner.core.plans.plan import Steps
from tuner.core.problem import Problem
from tuner.kernels.experts import tiles
from tuner.kernels.linear import widened


def any_call(p: Problem) -> Problem:
    """All of a problem that its default depends on."""
    return replace(p, n=1) if p.experts else widened.any_call(p)


def default_plan(p: Problem, workspace_bytes: int) -> Steps:
    """It serves any token count. Raises `PlanError` if the workspace is too small."""
    return (tiles if p.experts else widened).default_plan(p, workspace_bytes)  # type: ignore[no-any-return]
