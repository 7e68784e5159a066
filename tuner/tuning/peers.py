"""Times a winner beside what its user would otherwise run, where that is not the default."""

from dataclasses import replace
from statistics import median

from tuner.backends.interface import Backend
from tuner.core.errors import DeviceError, TunerError
from tuner.core.peers import given_peers, has_peer, plain_products
from tuner.core.plans.plan import DEFAULT, Plan
from tuner.core.problem import Problem
from tuner.core.results.faults import Faults
from tuner.core.results.result import Outcome, Peer, RangeResult, Result
from tuner.core.target import Conditions
from tuner.core.tokens import as_range
from tuner.tuning.families import baseline_plans
from tuner.tuning.measure.bench import SHORT_ROUND_US, Bench, open_bench, open_benches

ROUNDS = 5


def with_peers(
    result: Result | RangeResult, backend: Backend, faults: Faults
) -> Result | RangeResult:
    largest, conditions = as_range(result.key[0]).problem, result.conditions
    if not has_peer(largest, conditions):
        return result
    with open_benches(backend, largest, conditions) as benches:

        def timed(p: Problem, outcome: Outcome) -> Peer | None:
            """A winner outlives its peer, whose 16-bit weights may not even fit in memory."""
            try:
                with benches(p) as bench:
                    return _fastest_peer(bench, outcome.winner.plan, backend, conditions, faults)
            except DeviceError:
                raise
            except TunerError:
                return None

        return given_peers(result, timed)


def _fastest_peer(
    bench: Bench, winner: Plan, backend: Backend, conditions: Conditions, faults: Faults
) -> Peer:
    def default_us(problem: Problem) -> float:
        with open_bench(backend, problem, Conditions(cache=conditions.cache)) as own:
            return _microseconds(own, DEFAULT)

    p, plain = bench.problem, plain_products(bench.problem)
    times = {plain.words: plain.microseconds(default_us)}
    ordinary, barred = replace(conditions, batch_invariant=False), faults.barred(p)
    for plans in baseline_plans(p, backend, ordinary, ragged=True).values():
        if plan := next((x for x in plans if x not in barred and bench.runs(x)), None):
            times["cuBLAS in FP8"] = _microseconds(bench, plan)
    fastest = min(times, key=times.__getitem__)
    return Peer(fastest, round(times[fastest] / _microseconds(bench, winner), 3))


def _microseconds(bench: Bench, plan: Plan) -> float:
    return median(bench.rounds([plan], ROUNDS, SHORT_ROUND_US)[plan])
