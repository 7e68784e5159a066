"""Checks a stored winner again, and times it beside the default and other tuners' methods."""

from dataclasses import dataclass, field
from statistics import median
from typing import Literal

from tuner.backends.interface import Backend
from tuner.measure.bench import Bench, open_bench
from tuner.plan import DEFAULT, Classic, Plan
from tuner.result import Result
from tuner.search.explore import HEURISTICS
from tuner.search.race import loses, standings

ROUNDS = 21
# A winner is slower only if it loses this many timings in a row.
TIMINGS = 3


@dataclass(frozen=True)
class Verdict:
    status: Literal["ok", "wrong", "slower", "untuned", "failed"]
    # By method, and for only reading the weights. A peer that is wrong or absent has no time.
    microseconds: dict[str, float] = field(default_factory=dict)
    reason: str | None = None

    def speedup(self, over: str) -> float | None:
        times = self.microseconds
        return times[over] / times["winner"] if {"winner", over} <= times.keys() else None


def verify(result: Result, backend: Backend) -> Verdict:
    winner, library = result.winner.plan, result.best_library.plan
    with open_bench(backend, result.problem, result.conditions) as bench:
        for plan, role in {library: "best library plan", winner: "winner"}.items():
            if fault := bench.check.full(plan):
                return Verdict("wrong", reason=f"the {role} is wrong: {fault}")
        default_fault = bench.check.full(DEFAULT)
        autotune = backend.blas.autotune_id
        methods = {
            "winner": winner,
            "library": library,
            "default": DEFAULT,
            "classic": _best(bench, [*bench.classic_plans()]),
            "autotune": _best(bench, [] if autotune is None else [Classic(algo=autotune)]),
            "heuristics": _best(bench, bench.gemm.heuristics(HEURISTICS)),
        }
        plans = {method: plan for method, plan in methods.items() if plan}

        # The first timing is the one reported, so that a second try cannot flatter it.
        rounds = bench.rounds(plans.values(), ROUNDS)
        times = {method: round(median(rounds[plan]), 3) for method, plan in plans.items()}
        times["reading"] = round(bench.reading_us(), 3)
        if default_fault:
            return Verdict("ok", times, f"the default is wrong: {default_fault}")
        for plan in dict.fromkeys((winner, library)):
            again = (bench.rounds([plan, DEFAULT], ROUNDS) for _ in range(TIMINGS - 1))
            if loses(rounds, plan, DEFAULT) and all(loses(r, plan, DEFAULT) for r in again):
                reason = f"{bench.runner.describe(plan)} is slower than the default; use --retune"
                return Verdict("slower", times, reason)
        return Verdict("ok", times)


def _best(bench: Bench, plans: list[Plan]) -> Plan | None:
    """The fastest that is right. Checking runs a plan outside a capture, as autotuning needs."""
    right = [plan for plan in plans if not bench.check.full(plan)]
    if len(right) > 1:
        return standings(bench.rounds(right, 7))[0]
    return right[0] if right else None
