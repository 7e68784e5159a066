"""Finds library plans for the calls inside a plan of ours."""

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
from tuner.kernels.family import KernelRequest
from tuner.tuning.measure.bench import open_bench
from tuner.tuning.measure.referee import Referee
from tuner.tuning.search.explore import HEURISTICS, Explorer

LEADERS = 4
# With the library's suggestions this far behind, a search has not been seen to catch up.
HOPELESS = 1.6


def fill_in(
    draft: Steps,
    request: KernelRequest,
    backend: Backend,
    referee: Referee,
    to_beat: float,
    out_of_time: Callable[[], bool],
) -> list[Steps]:
    """Returns the best ways to fill in a draft's library calls, if it has any.

    A quantised layer's calls need the steps before them, so the whole plan is timed. They are all
    alike, so each takes the plan being tried, or else its own first suggestion.
    """
    if not draft.library_calls:
        return [draft]
    if not request.problem.is_quantised:
        return _search_apart(draft, request, backend, out_of_time)
    runner, tokens = referee.bench.runner, request.problem.n
    if not (suggested := _as_suggested(draft, runner, tokens)):
        return []
    if referee.screen(suggested) > HOPELESS * to_beat:
        return [suggested]
    gemms = _gemms(draft, runner, tokens)

    def with_plan(plan: Plan) -> Steps:
        takers = (x for x, gemm in gemms.items() if isinstance(plan, Lt) and gemm.accepts(plan))
        return _filled(suggested, dict.fromkeys(takers, cast(Lt, plan)))

    first = draft.library_calls[0].problem
    explorer = Explorer(
        replace(first, n=min(tokens, first.n)),
        request.card,
        gemms[first],
        lambda plan: referee.screen(with_plan(plan)),
        out_of_time,
    )
    leaders = explorer.explore(_suggestions(gemms[first]), request.effort)[:LEADERS]
    # The library's own choice races too, so that a winner is never slower than it.
    return [*dict.fromkeys([*map(with_plan, leaders), suggested])]


def _search_apart(
    draft: Steps, request: KernelRequest, backend: Backend, out_of_time: Callable[[], bool]
) -> list[Steps]:
    """Searches each call quickly, on a bench of its own. It may find no memory or right plan."""
    room = request.conditions.workspace_bytes - draft.scratch_bytes
    conditions = replace(request.conditions, workspace_bytes=room)

    def best(problem: Problem) -> Lt | None:
        with suppress(OutOfMemoryError), open_bench(backend, problem, conditions) as bench:
            screen = Referee(bench).screen
            explorer = Explorer(problem, request.card, bench.gemm, screen, out_of_time)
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


def _as_suggested(draft: Steps, runner: Runner, tokens: int) -> Steps | None:
    """Gives each call its first suggestion. A call may have none, as in too old a library."""
    try:
        plans = {x: _suggestions(gemm) for x, gemm in _gemms(draft, runner, tokens).items()}
    except PlanError:
        return None
    return _filled(draft, {x: own[0] for x, own in plans.items()}) if all(plans.values()) else None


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
