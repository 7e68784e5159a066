"""Finds library plans for the calls inside a plan of ours. Each search gives finished plans."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import cast

from tuner.backends.interface import Backend, Gemm
from tuner.backends.runner import Runner
from tuner.core.errors import OutOfMemoryError, PlanError
from tuner.core.plans.plan import LibraryCall, Lt, Plan, Steps
from tuner.core.problem import Problem
from tuner.core.results.result import Effort
from tuner.core.target import Conditions
from tuner.kernels.family import KernelRequest
from tuner.kernels.linear import scale_modes
from tuner.tuning.contest import HEATS, Contest
from tuner.tuning.measure.bench import open_bench
from tuner.tuning.requests import request_for
from tuner.tuning.search.explore import HEURISTICS, Explorer

LEADERS = 4
# With the library's suggestions this far behind, a search has not been seen to catch up.
HOPELESS = 1.6


def search_apart(
    draft: Steps, request: KernelRequest, backend: Backend, out_of_time: Callable[[], bool]
) -> list[Steps]:
    """A quick search for each call, on a bench of its own. It may find no memory or right plan."""
    room = request.conditions.workspace_bytes - draft.scratch_bytes
    conditions = replace(request.conditions, workspace_bytes=room)

    def best(problem: Problem) -> Lt | None:
        with suppress(OutOfMemoryError), open_bench(backend, problem, conditions) as bench:
            contest = Contest(bench, HEATS[Effort.QUICK], deadline=math.inf)
            explorer = Explorer(problem, request.card, bench.gemm, contest.screen, out_of_time)
            ranking = explorer.explore(bench.gemm.heuristics(HEURISTICS), Effort.QUICK)
            lt = (plan for plan in ranking if isinstance(plan, Lt))
            return next((plan for plan in lt if not bench.check.exact(plan)), None)
        return None

    found: dict[Problem, Lt] = {}
    for problem in dict.fromkeys(call.problem for call in draft.library_calls):
        if not (plan := best(problem)):
            return []
        found[problem] = plan
    return [_filled(draft, found)]


def search_in_place(
    draft: Steps,
    request: KernelRequest,
    contest: Contest,
    to_beat: float,
    out_of_time: Callable[[], bool],
) -> list[Steps]:
    """One search, which times the whole plan: a quantised layer's calls need the steps before them.

    They are all alike, so each takes the plan that is on trial, or else its own first suggestion.
    """
    runner, tokens = contest.bench.runner, request.problem.n
    if not (usual := _as_suggested(draft, runner, tokens)):
        return []
    if contest.screen(usual) > HOPELESS * to_beat:
        return [usual]
    gemms = _gemms(draft, runner, tokens)

    def with_plan(plan: Plan) -> Steps:
        takers = (x for x, gemm in gemms.items() if isinstance(plan, Lt) and gemm.accepts(plan))
        return _filled(usual, dict.fromkeys(takers, cast(Lt, plan)))

    first = draft.library_calls[0].problem
    explorer = Explorer(
        replace(first, n=min(tokens, first.n)),
        request.card,
        gemms[first],
        lambda plan: contest.screen(with_plan(plan)),
        out_of_time,
    )
    leaders = explorer.explore(_suggestions(gemms[first]), request.effort)[:LEADERS]
    # The library's own choice races too, so that a winner is never slower than it.
    return [*dict.fromkeys([*map(with_plan, leaders), usual])]


def usual_plans(
    problem: Problem, backend: Backend, conditions: Conditions, ragged: bool = False
) -> list[Steps]:
    """x rounded, then the library's own choice, the best way first. The library may refuse any."""
    architecture = backend.compiler.architecture
    if problem.experts or not scale_modes.FAMILY.applies(problem, architecture):
        return []
    request = request_for(problem, backend, conditions, Effort.NORMAL, ragged)
    return [scale_modes.plan(request, direct) for direct in scale_modes.variants(request)]


def _as_suggested(draft: Steps, runner: Runner, tokens: int) -> Steps | None:
    """With each call's first suggestion. None if one has none, or the library is too old for it."""
    try:
        suggested = {x: _suggestions(gemm) for x, gemm in _gemms(draft, runner, tokens).items()}
    except PlanError:
        return None
    return (
        _filled(draft, {x: own[0] for x, own in suggested.items()})
        if all(suggested.values())
        else None
    )


def _gemms(draft: Steps, runner: Runner, tokens: int) -> dict[Problem, Gemm]:
    calls = draft.library_calls
    return {x.problem: runner.library_for(x, draft, min(tokens, x.problem.n)) for x in calls}


def _suggestions(gemm: Gemm) -> list[Lt]:
    return [x for x in gemm.heuristics(HEURISTICS) if isinstance(x, Lt) and gemm.accepts(x)]


def _filled(draft: Steps, plans: Mapping[Problem, Lt]) -> Steps:
    steps = (
        replace(x, plan=plans.get(x.problem, x.plan)) if isinstance(x, LibraryCall) else x
        for x in draft.steps
    )
    return replace(draft, steps=tuple(steps))
