"""Finds one problem's winner: the library's best plan first, then whether ours can beat it."""

import math
import time
from collections.abc import Collection
from contextlib import ExitStack, closing
from dataclasses import replace

from tuner.backends.interface import Backend
from tuner.core.plans.plan import DEFAULT, Classic
from tuner.core.problem import Problem
from tuner.core.results.faults import Faults
from tuner.core.results.result import Effort, Notice, Result, Trouble
from tuner.core.target import Conditions
from tuner.tuning.challenge import Challenge
from tuner.tuning.challengers import Challenger, families_for
from tuner.tuning.contest import HEATS, RUNNERS_UP, SHORT_HEATS, Contest
from tuner.tuning.measure.bench import open_bench
from tuner.tuning.measure.ceiling import rates
from tuner.tuning.requests import request_for
from tuner.tuning.scopes import WHOLE, Scope
from tuner.tuning.search.explore import HEURISTICS, Explorer
from tuner.tuning.search.race import MAX_NOISE, noise, standings

# The shares of a budget by which exploring the library, and then screening our own plans, must
# end. The rest is for the races and the checks.
EXPLORING_SHARE, CHALLENGING_SHARE = 0.5, 0.85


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
    scope: Scope = WHOLE,
) -> Result:
    """`budget` is in seconds. `stored` winners stay unless they are wrong or are beaten.

    The search starts from the winners of `similar`, the same product at other token counts.
    No plan that `faults` bars can win, and those that are found wrong are added to it.
    """
    request = request_for(problem, backend, conditions, effort, scope.ragged)
    heats = SHORT_HEATS if scope.short_races else HEATS
    card, architecture = request.card, request.architecture
    start, seconds = time.monotonic(), budget or math.inf

    def past(share: float) -> bool:
        return time.monotonic() > start + share * seconds

    with ExitStack() as stack:
        # Their kernels compile while the library is explored.
        challengers = [
            stack.enter_context(closing(Challenger(family, request, backend)))
            for family in families_for(problem, architecture)
            if not library_only and family.name not in scope.without
        ]
        bench = stack.enter_context(open_bench(backend, problem, conditions))
        contest = Contest(bench, heats[effort], start + seconds, faults or Faults())
        heuristics, classics = bench.gemm.heuristics(HEURISTICS), bench.classic_plans()
        warnings = contest.audit(heuristics[:1])

        usual = bench.kernels(DEFAULT)

        def is_default(plan: Classic) -> bool:
            return bench.kernels(plan) == usual if usual else plan.algo == backend.blas.default_id

        seeds = [*heuristics, *(plan for plan in classics if not is_default(plan))]
        explorer = Explorer(
            bench.runner.product, card, bench.gemm, contest.screen, lambda: past(EXPLORING_SHARE)
        )
        ranking = explorer.explore(seeds, effort, similar, scope.stays_near)
        cut_short = explorer.out_of_time()

        challenge = Challenge(
            challengers, request, contest, ranking, lambda: past(CHALLENGING_SHARE)
        )
        if seconds == math.inf:  # or a slow compiler could leave the library's race no time
            challenge.screen_shortlists()
        # A library plan that is outrun serves only where our kernels are left out.
        own = heats[effort.lesser if challenge.outruns_library else effort]
        library, fresh = replace(contest, heats=own).race(
            ranking, DEFAULT, stored.best_library.plan if stored else None
        )
        ours = challenge.finish(library)
        cut_short = cut_short or bool(challengers and past(CHALLENGING_SHARE))

        families = dict(stored.families) if stored else {}
        for each in challengers:
            families[each.family.name] = each.family.digest(problem)
            if each.times and min(each.times.values()) == math.inf:
                # Most likely the compiler is broken, so the next run should try again.
                del families[each.family.name]
                first = next(iter(each.times))
                text = f"no plan of ours could run: {contest.faults[first]} ({each.family.name})"
                warnings.append(Notice(text, Trouble.BROKEN_FAMILY, first))

        winner, holder = library, stored.winner.plan if stored and stored.library else None
        if ours or holder:
            winner, fresh = contest.race(ours, library, holder)

        if (spread := noise(fresh[DEFAULT])) > MAX_NOISE:
            reason = f"the default differs from itself by {spread:.0%}; use --retune on an idle GPU"
            warnings.append(Notice(f"the times are too noisy to trust: {reason}", Trouble.NOISE))

        others = [plan for plan in standings(fresh) if plan not in (winner, library, DEFAULT)]
        timing = contest.timing(winner, fresh, with_kernels=True)
        return Result(
            problem=problem,
            conditions=conditions,
            effort=effort,
            cut_short=cut_short,
            plans_tried=len(explorer.times) + sum(len(each.times) for each in challengers),
            families=families,
            winner=timing,
            library=None
            if winner == library
            else contest.timing(library, fresh, with_kernels=True),
            default=contest.timing(DEFAULT, fresh, with_kernels=True),
            default_is_wrong=DEFAULT in contest.faults,
            rates=rates(problem, conditions, card, timing.microseconds),
            classic_id=contest.best_classic(classics, explorer.times, backend.blas.default_id),
            runners_up=tuple(contest.timing(plan, fresh) for plan in others[:RUNNERS_UP]),
            rejects=contest.rejects(),
            warnings=tuple(warnings),
        )
