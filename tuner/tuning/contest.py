"""Races plans on a bench, and keeps the wrong ones out."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from statistics import median

from tuner.core.errors import PlanError, TunerError
from tuner.core.plans.plan import DEFAULT, Classic, Plan
from tuner.core.results.faults import Fault, Faults
from tuner.core.results.result import Effort, Notice, Reject, Timing, Trouble
from tuner.tuning.measure.bench import ROUND_US, SHORT_ROUND_US, Bench
from tuner.tuning.measure.check import Wrong
from tuner.tuning.search.race import Rounds, beats, keeps_up, settle, standings

RUNNERS_UP = 3
STORED_REJECTS = 8
MIN_ROUNDS = 3
HEAT_ROUNDS, HEAT_US = 5, ROUND_US / 4
UNUSUAL_ROUNDS = 7


@dataclass(frozen=True)
class Heats:
    entrants: int
    finalists: int
    final_rounds: int
    round_us: float  # of one replay in them


HEATS = {
    Effort.QUICK: Heats(entrants=8, finalists=3, final_rounds=11, round_us=ROUND_US / 2),
    Effort.NORMAL: Heats(entrants=16, finalists=5, final_rounds=15, round_us=ROUND_US / 2),
    Effort.EXHAUSTIVE: Heats(entrants=64, finalists=12, final_rounds=41, round_us=ROUND_US),
}
SHORT_HEATS = {
    effort: replace(heats, final_rounds=heats.final_rounds // 2, round_us=SHORT_ROUND_US)
    for effort, heats in HEATS.items()
}


@dataclass
class Contest:
    bench: Bench
    heats: Heats
    deadline: float
    known: Faults = field(default_factory=Faults)  # it adds each plan that it finds wrong
    faults: dict[Plan, str] = field(default_factory=dict)  # why plans are out, for any reason
    _right: set[Plan] = field(default_factory=set)

    def __post_init__(self) -> None:
        barred = self.known.barred(self.bench.problem)
        self._barred_before = barred.keys() - self.faults.keys()
        self.faults.update({plan: barred[plan].reason for plan in self._barred_before})

    def audit(self, first_choice: list[Plan]) -> list[Notice]:
        """Checks what a program would run if it were not tuned."""
        _ = self.bench.rough_us  # fails early, and clearly, if the default cannot run at all
        warnings = []
        if not self.is_right(DEFAULT):
            text = f"the default is wrong, so a right plan is pinned: {self.faults[DEFAULT]}"
            warnings.append(Notice(text, Trouble.WRONG_DEFAULT, DEFAULT))
        for plan in first_choice:
            if not self.is_right(plan):
                text = f"the library's first heuristic is wrong: {self.faults[plan]}"
                warnings.append(Notice(text, Trouble.WRONG_HEURISTIC, plan))
        return warnings

    def screen(self, plan: Plan) -> float:
        try:
            return math.inf if plan in self.faults else self.bench.screen(plan)
        except PlanError as error:
            self.faults[plan] = str(error)
            return math.inf

    def race(
        self, ranking: list[Plan], baseline: Plan | None, stored: Plan | None
    ) -> tuple[Plan, Rounds]:
        """Returns the winner, and a round that played no part in finding it.

        The baseline, and then the stored plan, hold their places unless they are beaten or wrong.
        """
        baseline, stored = (x if x and self.is_right(x) else None for x in (baseline, stored))
        holders = [plan for plan in (DEFAULT, baseline, stored) if plan]

        # A plan that skips work looks fast, so each passes the exact probe before it takes a place.
        waiting = filter(self.passes_exact, ranking)
        finalists: list[Plan] = []
        while not finalists and (entrants := list(islice(waiting, self._entrants()))):
            heat = self._rounds(entrants, HEAT_ROUNDS, HEAT_US)
            finalists = list(islice(filter(self.is_right, standings(heat)), self.heats.finalists))

        if self.bench.problem.has_unusual_case and self.is_right(DEFAULT):
            plans = DEFAULT, *finalists
            same = self.bench.rounds(plans, UNUSUAL_ROUNDS, self.heats.round_us, unusual=True)
            finalists = [plan for plan in finalists if keeps_up(same, plan, DEFAULT)]

        final = self._final([*holders, *finalists])
        right = [plan for plan in standings(final) if plan in (*finalists, baseline, stored)]
        if not right:
            raise TunerError(f"no plan is right; the default's fault is: {self.faults[DEFAULT]}")
        chosen = settle(final, right[0], baseline, stored)

        fresh = self._final([chosen, *holders, *right[: RUNNERS_UP + 1]])
        return settle(fresh, chosen, baseline, stored), fresh

    def best_classic(
        self, plans: list[Classic], screened: Mapping[Plan, float], default_id: int
    ) -> int:
        """The first id, unless another beats it. On fp32 the ids may allow fewer bits, and fail."""
        others = sorted(plans[1:], key=lambda plan: screened.get(plan, math.inf))
        right = [*islice(filter(self.is_right, [*plans[:1], *others]), 1 + self._entrants())]
        if len(right) < 2:
            return right[0].algo if right else default_id
        rounds = self._final([*right])
        best = min(right, key=standings(rounds).index)
        return (best if beats(rounds, best, right[0]) else right[0]).algo

    def timing(self, plan: Plan, rounds: Rounds, with_kernels: bool = False) -> Timing:
        kernels = self.bench.kernels(plan) if with_kernels else ()
        return Timing(
            plan, self.bench.runner.describe(plan), round(median(rounds[plan]), 3), kernels
        )

    def rejects(self) -> tuple[Reject, ...]:
        """Returns the first few of its own findings."""
        found = (x for x in self.faults.items() if x[0] not in self._barred_before)
        faults = islice(found, STORED_REJECTS)
        return tuple(Reject(plan, self.bench.runner.describe(plan), why) for plan, why in faults)

    def passes_exact(self, plan: Plan) -> bool:
        if plan not in self.faults and (fault := self.bench.check.exact(plan)):
            self._reject(plan, fault)
        return plan not in self.faults

    def is_right(self, plan: Plan) -> bool:
        if plan not in self.faults and plan not in self._right:
            if fault := self.bench.check.full(plan):
                self._reject(plan, fault)
            else:
                self._right.add(plan)
        return plan in self._right

    def _reject(self, plan: Plan, reason: str) -> None:
        self.faults[plan] = str(reason)
        if isinstance(reason, Wrong):
            words = self.bench.runner.describe(plan)
            self.known.add(Fault(self.bench.problem, plan, words, str(reason)))

    def _entrants(self) -> int:
        # Checking and timing an entrant takes about as long as 100 calls.
        return max(1, min(self.heats.entrants, self._affordable(100 * self.bench.rough_us)))

    def _final(self, plans: list[Plan]) -> Rounds:
        return self._rounds(plans, self.heats.final_rounds, self.heats.round_us)

    def _rounds(self, plans: list[Plan], count: int, round_us: float) -> Rounds:
        one_round = len(set(plans)) * max(round_us, self.bench.rough_us)
        count = max(MIN_ROUNDS, min(count, self._affordable(one_round)))
        return self.bench.rounds(plans, count, round_us)

    def _affordable(self, microseconds: float) -> int:
        """How many such steps fit in half of the time that is left."""
        left_us = 1e6 * (self.deadline - time.monotonic())
        return int(min(left_us / 2 / microseconds, 1e6))
