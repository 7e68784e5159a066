"""Checks a stored winner again, and times it beside the default and other tuners' methods."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from statistics import fmean, median
from typing import Literal

from tuner import kernels
from tuner.backends.interface import Backend
from tuner.core.errors import DeviceError, TunerError
from tuner.core.model import Call
from tuner.core.plans.plan import DEFAULT, Classic, Plan
from tuner.core.results.faults import Faults
from tuner.core.results.result import Interval, Outcome, RangeResult, Result
from tuner.core.tokens import Counts
from tuner.tuning.families import baseline_plans
from tuner.tuning.measure.bench import WARM_UP_US, Bench, open_bench
from tuner.tuning.measure.check import Wrong
from tuner.tuning.search.explore import HEURISTICS
from tuner.tuning.search.rounds import Rounds, loses, standings

ROUNDS = 21
# A winner is slower only if it loses this many timings in a row.
TIMINGS = 3

Peers = Mapping[str, Iterable[Plan]]  # by method


@dataclass(frozen=True)
class Verdict:
    status: Literal["ok", "wrong", "slower", "untuned", "failed"]
    # By method, and for only reading the weights. A peer that is wrong or absent has no time.
    microseconds: dict[str, float] = field(default_factory=dict)
    reason: str | None = None

    def speedup(self, over: str) -> float | None:
        times = self.microseconds
        return times[over] / times["winner"] if {"winner", over} <= times.keys() else None


_UNTUNED = Verdict("untuned", reason="it is not tuned on this target, or only in part")


@dataclass
class Case:
    """A problem, or one count that was drawn from a range."""

    calls: list[Call]
    result: Result | RangeResult | None
    draws: int = 1
    verdict: Verdict = _UNTUNED

    def judge(self, backend: Backend, faults: Faults) -> None:
        try:
            if isinstance(self.result, RangeResult) and (tokens := self.calls[0].tokens):
                self.verdict = verify_count(self.result, tokens.last, backend, faults)
            elif isinstance(self.result, Result):
                self.verdict = verify(self.result, backend, faults)
        except DeviceError:
            raise
        except TunerError as error:
            self.verdict = Verdict("failed", reason=str(error))


def cases_of(
    calls: list[Call], result: Result | RangeResult, samples: int, seed: int
) -> list[Case]:
    if not isinstance(result, RangeResult) or calls[0].subject == calls[0].problem:
        return [Case(calls, result)]
    cases = []
    for n, draws in draw(result.range.counts, samples, seed).items():
        own = [replace(x, tokens=Counts(n, n), problem=result.range.at(n)) for x in calls]
        cases.append(Case(own, result, draws))
    return cases


def methods() -> dict[str, str]:
    """Returns each method that a winner may be compared with, and the words for it."""
    return {
        "default": "the default",
        "library": "the best library plan",
        "ordinary": "cuBLAS's default, which is not invariant",
        "classic": "the best classic id",
        "autotune": "CUBLAS_GEMM_AUTOTUNE",
        "heuristics": "the best of 8 heuristics",
        **{family.name: family.baseline for family in kernels.families() if family.baseline},
        "rounded_up": "rounding up to a tuned power of two",
    }


def mean_speedup(cases: list[Case], over: str) -> float | None:
    """A count weighs as often as it was drawn."""
    pairs = [(math.log(ratio), x.draws) for x in cases if (ratio := x.verdict.speedup(over))]
    return round(math.exp(fmean(*zip(*pairs, strict=True))), 4) if pairs else None


def verify(result: Result, backend: Backend, faults: Faults | None = None) -> Verdict:
    """A stored plan that is found wrong is added to `faults`."""
    with open_bench(backend, result.problem, result.conditions) as bench:
        autotune = backend.blas.autotune_id
        # With no worker to take a fault, rocBLAS's hundreds of solutions are not run again.
        stored = [Classic(algo=result.classic_id)]
        peers: Peers = {
            "classic": stored if backend.target.is_amd else bench.classic_plans(),
            "autotune": []
            if autotune is None or result.problem.is_beyond_library
            else [Classic(algo=autotune)],
            "heuristics": bench.gemm.heuristics(HEURISTICS),
            **baseline_plans(bench.problem, backend, result.conditions),
            "ordinary": _ordinary(bench, backend),
        }
        return _verdict(bench, result, peers, faults or Faults(), with_reading=True)


def verify_count(
    result: RangeResult, tokens: int, backend: Backend, faults: Faults | None = None
) -> Verdict:
    """Verifies one count of a range, beside a tuner that rounds it up to a tuned power of two.

    The memory is that count's own, so nothing is as it was when the range was tuned.
    """
    conditions = result.conditions_of(interval := result.interval_of(tokens))
    with open_bench(backend, result.range.at(tokens), conditions) as bench:
        above = [anchor.plan for anchor in result.powers_of_two if anchor.tokens >= tokens][:1]
        peers: Peers = {"rounded_up": [x if bench.runner.accepts(x) else DEFAULT for x in above]}
        if bench.problem.is_beyond_library:
            peers = baseline_plans(bench.problem, backend, conditions)
        elif conditions.batch_invariant:
            peers = {"ordinary": _ordinary(bench, backend)}
        return _verdict(bench, interval, peers, faults or Faults(), with_reading=False)


def _ordinary(bench: Bench, backend: Backend) -> list[Plan]:
    """Returns what the default would be without `batch_invariant`, where that is the library's."""
    if not bench.is_invariant or bench.problem.is_beyond_library:
        return []
    is_classic = bench.problem.ungated.is_classic
    return [Classic(algo=backend.blas.default_id)] if is_classic else bench.gemm.heuristics(1)


def draw(counts: Counts, samples: int, seed: int) -> dict[int, int]:
    """Returns log-uniform counts, in order, each with how often it was drawn."""
    rng, low, high = random.Random(seed), math.log(counts.first), math.log(counts.last + 1)
    drawn = (int(math.exp(rng.uniform(low, high))) for _ in range(samples))
    return dict(sorted(Counter(min(max(n, counts.first), counts.last) for n in drawn).items()))


def _note(faults: Faults, bench: Bench, plan: Plan, reason: str) -> None:
    if isinstance(reason, Wrong):
        faults.add(bench.fault(plan, reason))


def _verdict(
    bench: Bench, stored: Outcome, peers: Peers, faults: Faults, with_reading: bool
) -> Verdict:
    winner, library = stored.winner.plan, stored.best_library.plan
    for plan, role in {library: "best library plan", winner: "winner"}.items():
        if fault := bench.check.full(plan):
            _note(faults, bench, plan, fault)
            return Verdict("wrong", reason=f"the {role} is wrong: {fault}")
    if default_fault := bench.check.full(DEFAULT):
        _note(faults, bench, DEFAULT, default_fault)
        if bench.is_invariant:  # It runs at every count that is not tuned.
            return Verdict("wrong", reason=f"the default is wrong: {default_fault}")
    barred = faults.barred(bench.problem)
    peers = {method: [x for x in plans if x not in barred] for method, plans in peers.items()}
    plans = {"winner": winner, "library": library, "default": DEFAULT}
    plans |= {method: best for method, each in peers.items() if (best := _best(bench, each))}

    def timed(each: Iterable[Plan], unusual: bool) -> Rounds:
        return bench.rounds(each, ROUNDS, warm_up_us=WARM_UP_US, unusual=unusual)

    # The first timing is the one reported, so that a second try cannot flatter it.
    first = {False: timed(plans.values(), False)}
    times = {method: round(median(first[False][plan]), 3) for method, plan in plans.items()}
    key, case = (
        ("skewed", "on skewed routing")
        if bench.problem.experts
        else ("in_place", "with the residual in place")
    )
    if bench.problem.has_unusual_case:
        first[True] = timed([winner, library, DEFAULT], True)
        for method in ("winner", "default"):
            times[f"{method}_{key}"] = round(median(first[True][plans[method]]), 3)
    if with_reading and not bench.problem.experts:
        times["reading"] = round(bench.reading_us(), 3)
    if default_fault:
        return Verdict("ok", times, f"the default is wrong: {default_fault}")
    if isinstance(stored, Interval) and stored.default_is_wrong:
        return Verdict("ok", times, "the default is wrong at other counts of this interval")
    for plan, (unusual, rounds) in product(dict.fromkeys((winner, library)), first.items()):
        again = (timed([plan, DEFAULT], unusual) for _ in range(TIMINGS - 1))
        if loses(rounds, plan, DEFAULT) and all(loses(r, plan, DEFAULT) for r in again):
            slower = (
                f"is slower than the default {case}" if unusual else "is slower than the default"
            )
            return Verdict("slower", times, f"{bench.runner.describe(plan)} {slower}; use --retune")
    return Verdict("ok", times)


def _best(bench: Bench, plans: Iterable[Plan]) -> Plan | None:
    """Returns the fastest right plan. Checking runs it outside a capture, as autotuning needs."""
    right = [plan for plan in plans if not bench.check_values.full(plan)]
    if len(right) > 1:
        return standings(bench.rounds(right, 7))[0]
    return right[0] if right else None
