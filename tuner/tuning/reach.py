"""Finds how far below its own count a quantised or experts layer's winner beats the default.

A count that is not listed then takes that plan. It is checked there as a range's would be.
"""

from dataclasses import replace

from tuner.backends.interface import Backend
from tuner.core.plans.plan import DEFAULT, Steps
from tuner.core.results.faults import Faults
from tuner.core.results.result import Effort, RangeResult, Result
from tuner.core.tokens import Counts, TokenRange
from tuner.tuning.measure.bench import SHORT_ROUND_US, open_benches
from tuner.tuning.ranges.bench import RangeBench
from tuner.tuning.search.cells import stretches
from tuner.tuning.search.rounds import beats

ROUNDS = 7


def wants_reach(result: Result | RangeResult, budget: float | None, library_only: bool) -> bool:
    """A run with a budget, or with the library alone, leaves it to a later one."""
    return budget is None and not library_only and lacks_reach(result)


def lacks_reach(result: Result | RangeResult) -> bool:
    """Says whether its winner could serve fewer tokens, and has not been tried on them."""
    if not isinstance(result, Result) or result.reach is not None or result.cut_short:
        return False
    p, plan = result.problem, result.winner.plan
    if not (p.is_beyond_library and p.n > 1 and isinstance(plan, Steps)):
        return False
    return bool(p.experts) or not any(x.kernel.is_for_one_count for x in plan.launches)


def with_reach(result: Result, backend: Backend, faults: Faults) -> Result:
    """Goes down a stretch at a time, until the plan loses. A wrong one is added to `faults`."""
    plan, reach = result.winner.plan, result.problem.n
    assert isinstance(plan, Steps)
    with open_benches(backend, result.problem, result.conditions) as benches:
        bench = RangeBench(TokenRange(result.problem, 1), benches, faults)
        bench.keep_output()
        for stretch in reversed(stretches(Counts(1, reach - 1), Effort.QUICK)):
            if not _wins(bench, plan, stretch):
                break
            reach = stretch.first
    return replace(result, reach=reach)


def _wins(bench: RangeBench, plan: Steps, stretch: Counts) -> bool:
    # Neither time falls as the count grows, so the ends tell.
    for count in {*stretch}:
        with bench.referee(count) as referee:
            if plan == referee.bench.runner.band or not referee.bench.runs(plan):
                return False
            if not beats(
                referee.bench.rounds([plan, DEFAULT], ROUNDS, SHORT_ROUND_US), plan, DEFAULT
            ):
                return False
    return bench.is_exact_throughout(plan, stretch)
