"""Finds one problem's winner: the library's best plan first, then whether ours can beat it."""

import math
import time
from collections.abc import Collection
from contextlib import ExitStack, closing
from dataclasses import replace

from tuner.backends.interface import Backend
from tuner.core.errors import TunerError
from tuner.core.plans.plan import DEFAULT, Classic, Plan
from tuner.core.problem import Problem
from tuner.core.results.faults import Faults
from tuner.core.results.result import Effort, Notice, Result, Trouble
from tuner.core.target import Conditions
from tuner.tuning.families import FamilySearch, families_for, rivals_of, screen_waves
from tuner.tuning.measure.bench import Bench, open_bench
from tuner.tuning.measure.ceiling import rates
from tuner.tuning.measure.referee import Referee
from tuner.tuning.race import RACES, RUNNERS_UP, RaceSize, best_classic_id, race
from tuner.tuning.requests import request_for
from tuner.tuning.scopes import Scope, scope_of
from tuner.tuning.search.explore import HEURISTICS, Explorer
from tuner.tuning.search.rounds import MAX_NOISE, noise, standings

# The shares of a budget by which exploring the library, and then screening our own plans, must
# end. The rest is for the races and the checks.
EXPLORING_SHARE, FAMILIES_SHARE = 0.5, 0.85


def sweep(
    problem: Problem,
    backend: Backend,
    conditions: Conditions,
    *,
    effort: Effort = Effort.NORMAL,
    budget: float | None = None,
    stored: Result | None = None,
    faults: Faults | None = None,
    similar: Collection[Result] = (),
    library_only: bool = False,
    scope: Scope | None = None,
) -> Result:
    """`budget` is in seconds. `stored` winners stay unless they are wrong or are beaten.

    The search starts from the winners of `similar`, the same product at other token counts.
    No plan that `faults` bars can win, and those that are found wrong are added to it.
    """
    scope = scope or scope_of(problem)
    request = request_for(problem, backend, conditions, effort, scope.ragged)
    card, architecture, default_id = request.card, request.architecture, backend.blas.default_id
    start, seconds = time.monotonic(), budget or math.inf

    def past(share: float) -> bool:
        return time.monotonic() > start + share * seconds

    def size(effort: Effort) -> RaceSize:
        whole = replace(RACES[effort], deadline=start + seconds)
        return whole.shortened() if scope.short_races else whole

    with ExitStack() as stack:
        # Their kernels compile while the library is explored.
        searches = [
            stack.enter_context(closing(FamilySearch(family, request, backend)))
            for family in families_for(problem, architecture, conditions.batch_invariant)
            if not library_only and family.name not in scope.without
        ]
        bench = stack.enter_context(open_bench(backend, problem, conditions))
        referee = Referee(bench, faults)
        heuristics, classics = bench.gemm.heuristics(HEURISTICS), []
        if not conditions.batch_invariant:
            classics = bench.classic_plans()
        warnings = _audit(referee, heuristics[:1])

        seeds = [*heuristics, *_unlike_default(classics, bench, default_id)]
        explorer = Explorer(
            bench.runner.product, card, bench.gemm, referee.screen, lambda: past(EXPLORING_SHARE)
        )
        ranking = explorer.explore(seeds, effort, similar, scope.stays_near)
        cut_short = explorer.out_of_time()

        waves = screen_waves(searches, request, referee, ranking, lambda: past(FAMILIES_SHARE))
        # On a budget the library races first, or a slow compiler could leave it no time.
        is_outrun = seconds == math.inf and next(waves, False)
        # A library plan that is outrun serves only where our kernels are left out.
        library_size = size(effort.lesser if is_outrun else effort)
        stored_library = stored.best_library.plan if stored else None
        library, fresh = race(referee, library_size, ranking, DEFAULT, stored_library)
        for _ in waves:  # each step screens one more
            pass
        ours = rivals_of(library, searches, referee)
        cut_short = cut_short or bool(searches and past(FAMILIES_SHARE))

        families = dict(stored.families) if stored else {}
        for each in searches:
            families[each.family.name] = each.family.digest(problem)
            if each.times and min(each.times.values()) == math.inf:
                # Most likely the compiler is broken, so the next run should try again.
                del families[each.family.name]
                first = next(iter(each.times))
                text = f"no plan of ours could run: {referee.why_out[first]} ({each.family.name})"
                warnings.append(Notice(text, Trouble.BROKEN_FAMILY, first))

        winner, stored_ours = library, stored.winner.plan if stored and stored.library else None
        if ours or stored_ours:
            winner, fresh = race(referee, size(effort), ours, library, stored_ours)

        if (spread := noise(fresh[DEFAULT])) > MAX_NOISE:
            reason = f"the default differs from itself by {spread:.0%}; use --retune on an idle GPU"
            warnings.append(Notice(f"the times are too noisy to trust: {reason}", Trouble.NOISE))

        others = [plan for plan in standings(fresh) if plan not in (winner, library, DEFAULT)]
        timing = bench.timing(bench.stored_as(winner), fresh[winner])
        return Result(
            problem=problem,
            conditions=conditions,
            effort=effort,
            cut_short=cut_short,
            plans_tried=len(explorer.times) + sum(len(each.times) for each in searches),
            families=families,
            winner=timing,
            library=None if timing.plan == library else bench.timing(library, fresh[library]),
            default=bench.timing(DEFAULT, fresh[DEFAULT]),
            default_is_wrong=DEFAULT in referee.why_out,
            rates=rates(problem, conditions, card, timing.microseconds),
            classic_id=best_classic_id(referee, size(effort), classics, explorer.times, default_id),
            runners_up=tuple(bench.timing(x, fresh[x], False) for x in others[:RUNNERS_UP]),
            rejects=referee.rejects(),
            warnings=tuple(warnings),
        )


def _audit(referee: Referee, first_choice: list[Plan]) -> list[Notice]:
    """Checks what a program would run if it were not tuned."""
    _ = referee.bench.rough_us  # fails early, and clearly, if the default cannot run at all
    if referee.bench.is_invariant:
        # Every other plan is held to its bits, so none could stand in for it.
        if not referee.is_right(DEFAULT):
            raise TunerError(f"the default cannot be used: {referee.why_out[DEFAULT]}")
        return []
    warnings = []
    if not referee.is_right(DEFAULT):
        text = f"the default is wrong, so a right plan is pinned: {referee.why_out[DEFAULT]}"
        warnings.append(Notice(text, Trouble.WRONG_DEFAULT, DEFAULT))
    for plan in first_choice:
        if not referee.is_right(plan):
            text = f"the library's first heuristic is wrong: {referee.why_out[plan]}"
            warnings.append(Notice(text, Trouble.WRONG_HEURISTIC, plan))
    return warnings


def _unlike_default(classics: list[Classic], bench: Bench, default_id: int) -> list[Classic]:
    if kernels := bench.kernels(DEFAULT):
        return [plan for plan in classics if bench.kernels(plan) != kernels]
    return [plan for plan in classics if plan.algo != default_id]
