"""What a user would run without tuning at each count, where a family says that it is that.

A quantised layer's default is slow, so a range's plans have to beat this baseline as well.
"""

from bisect import bisect_left
from collections.abc import Hashable, Mapping

from tuner.backends.interface import Backend
from tuner.core.errors import PlanError
from tuner.core.plans.plan import DEFAULT, Plan, Steps, kernels_of
from tuner.core.results.result import Result
from tuner.core.target import Conditions
from tuner.core.tokens import Counts
from tuner.tuning.families import baseline_plans
from tuner.tuning.ranges.bench import RangeBench
from tuner.tuning.ranges.default import gist_of
from tuner.tuning.search.cells import ends_of_each

# A default that is this far behind does not catch up by changing its kernels.
FAR_BEHIND = 1.3


class Baseline:
    """Each anchor's plan serves the counts up to it. Where there is none, it is the default."""

    def __init__(
        self,
        bench: RangeBench,
        anchors: Mapping[int, Result],
        backend: Backend,
        conditions: Conditions,
    ) -> None:
        self._bench, self._anchors = bench, anchors
        self._plans: dict[int, Plan] = {}
        for count, result in anchors.items():
            by_family = baseline_plans(result.problem, backend, conditions, ragged=True)
            plans = (x for name, own in by_family.items() if name in result.families for x in own)
            self._plans[count] = next((x for x in plans if bench.runs(x, count)), DEFAULT)

    def at(self, count: int) -> Plan:
        return next((plan for last, plan in self._plans.items() if count <= last), DEFAULT)

    def edges(self, counts: Counts) -> tuple[int, ...]:
        """Returns the first and last count at which it launches each set of kernels.

        Its time does not fall between those. The library may alternate between two sets every few
        counts, so a cell that ended at each change would be one of hundreds.
        """
        plan = self.at(counts.last)
        if not isinstance(plan, Steps):
            return ()
        unpadded = (n for n in counts.each if n % plan.sharing.multiple == 0)
        return tuple(ends_of_each(unpadded, kind=lambda n: self._gist(plan, n)))

    def outruns_default(self, count: int) -> bool:
        """Says whether the default is far behind at the anchors on both sides."""
        counts = [*self._anchors]
        above = bisect_left(counts, count)
        near = (self._anchors[n] for n in counts[max(0, above - 1) : above + 1])
        return self._bench.tokens.problem.is_beyond_library and all(
            x.default.microseconds > FAR_BEHIND * x.winner.microseconds for x in near
        )

    def _gist(self, plan: Steps, count: int) -> Hashable:
        try:
            with self._bench.referee(count) as referee:
                kernels = referee.bench.kernels(plan)
        except PlanError:
            return None
        return gist_of(kernels, ours={kernel.name for kernel in kernels_of(plan)})
