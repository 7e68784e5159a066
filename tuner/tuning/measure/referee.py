"""Screens and checks plans on a bench, and remembers which are out."""

import math
from itertools import islice

from tuner.core.errors import PlanError
from tuner.core.plans.plan import Plan
from tuner.core.results.faults import Faults
from tuner.core.results.result import Reject
from tuner.tuning.measure.bench import Bench
from tuner.tuning.measure.check import Wrong
from tuner.tuning.measure.check_invariance import ruled_out

STORED_REJECTS = 8


class Referee:
    """A plan that `faults` bars is out from the start, and a wrong one is added to `faults`."""

    def __init__(self, bench: Bench, faults: Faults | None = None) -> None:
        self.bench, self._faults = bench, faults or Faults()
        self._barred = self._faults.barred(bench.problem)
        self.why_out = {plan: fault.reason for plan, fault in self._barred.items()}
        self._right: set[Plan] = set()

    def screen(self, plan: Plan) -> float:
        """Returns a rough time, which is infinite for a plan that is out or cannot run."""
        if self.bench.is_invariant and ruled_out(self.bench.problem, plan):
            return math.inf
        try:
            return math.inf if plan in self.why_out else self.bench.screen(plan)
        except PlanError as error:
            self.why_out[plan] = str(error)
            return math.inf

    def passes_exact(self, plan: Plan) -> bool:
        if plan not in self.why_out and (fault := self.bench.check.exact(plan)):
            self._reject(plan, fault)
        return plan not in self.why_out

    def is_right(self, plan: Plan) -> bool:
        if plan not in self.why_out and plan not in self._right:
            if fault := self.bench.check.full(plan):
                self._reject(plan, fault)
            else:
                self._right.add(plan)
        return plan in self._right

    def rejects(self) -> tuple[Reject, ...]:
        """Returns the first few of its own findings."""
        found = islice((x for x in self.why_out if x not in self._barred), STORED_REJECTS)
        return tuple(Reject(x, self.bench.runner.describe(x), self.why_out[x]) for x in found)

    def _reject(self, plan: Plan, reason: str) -> None:
        self.why_out[plan] = str(reason)
        if isinstance(reason, Wrong):
            self._faults.add(self.bench.fault(plan, reason))
