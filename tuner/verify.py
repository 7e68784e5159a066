"""Checks a stored winner again, and times it beside the default and other tuners' methods."""

from dataclasses import dataclass, field
from statistics import median
from typing import Literal

from tuner.backends.interface import Backend
from tuner.measure.bench import Bench, open_bench
from tuner.plan import DEFAULT, Classic, Plan
from tuner.result import Result
from tuner.search.race import loses, standings
from tuner.sweep import HEURISTICS

ROUNDS = 21
# A winner is slower only if it loses this many timings in a row.
TIMINGS = 3


@dataclass(frozen=True)
class Verdict:
    status: Literal["ok", "wrong", "slower", "untuned", "failed"]
    # By method: winner, default and the peers. A peer that is wrong or absent has no time.
    microseconds: dict[str, float] = field(default_factory=dict)
    reason: str | None = None

    def speedup(self, over: str) -> float | None:
        times = self.microseconds
        return times[over] / times["winner"] if {"winner", over} <= times.keys() else None


def verify(result: Result, backend: Backend) -> Verdict:
    winner = result.winner.plan
    with open_bench(backend, result.problem, result.conditions) as bench:
        if fault := bench.check.full(winner):
            return Verdict("wrong", reason=f"the winner is wrong: {fault}")
        default_fault = bench.check.full(DEFAULT)
        autotune = backend.blas.autotune_id
        methods = {
            "winner": winner,
            "default": DEFAULT,
            "classic": _best(bench, [*bench.classic_plans()]),
            "autotune": _best(bench, [] if autotune is None else [Classic(algo=autotune)]),
            "heuristics": _best(bench, bench.gemm.heuristics(HEURISTICS)),
        }
        plans = {method: plan for method, plan in methods.items() if plan}

        # The first timing is the one reported, so that a second try cannot flatter it.
        rounds = bench.rounds(plans.values(), ROUNDS)
        times = {method: round(median(rounds[plan]), 3) for method, plan in plans.items()}
        if default_fault:
            return Verdict("ok", times, f"the default is wrong: {default_fault}")
        again = (bench.rounds([winner, DEFAULT], ROUNDS) for _ in range(TIMINGS - 1))
        if loses(rounds, winner, DEFAULT) and all(loses(r, winner, DEFAULT) for r in again):
            return Verdict("slower", times, "the winner is slower than the default; use --retune")
        return Verdict("ok", times)


def _best(bench: Bench, plans: list[Plan]) -> Plan | None:
    """The fastest that is right. Checking runs a plan outside a capture, as autotuning needs."""
    right = [plan for plan in plans if not bench.check.full(plan)]
    if len(right) > 1:
        return standings(bench.rounds(right, 7))[0]
    return right[0] if right else None
