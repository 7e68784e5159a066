"""Decides whether a plan for experts is right, on balanced routings and on awkward ones.

The reference rounds where every plan does: after the gate, after the second product, and at the
end. In the exact probe the first product's sums are exact, so an output may take another value only
where one of those roundings is all but a tie. For a plan that rounds the products' inputs, the
reference does so too.
"""

import math
from dataclasses import dataclass, field
from typing import Any

from tuner.backends.interface import Allowance, Values
from tuner.core.errors import PlanError
from tuner.core.plans.plan import Plan
from tuner.core.routing import Routing
from tuner.kernels.prologues.byte_inputs import rounds_x
from tuner.tuning.measure.check import Rig, Wrong, exact_probes, reason_for, small_scales_probes
from tuner.tuning.measure.memory import UNIFORM

_WORDS = {
    Routing.ALL_HERE: "random data",
    Routing.BALANCED: "random data, with only this GPU's share of the pairs",
    Routing.AWKWARD: "the exact probe, with ids that repeat or are out of range",
    Routing.ONE_EXPERT: "the exact probe, with every token on one expert",
    Routing.NO_EXPERT: "the exact probe, with no id in range",
}


def sum_error(terms: int) -> float:
    """Bounds an fp32 sum's error, relative to its terms' sizes. Tensor cores truncate each step."""
    return 2.0**-23 * (8 + math.sqrt(terms) / 2)


def fp8_sum_error(terms: int) -> float:
    """The same for FP8 tensor cores, which keep about 14 bits within each block of 128."""
    return 2.0**-9 / math.sqrt(math.ceil(terms / 128))


@dataclass
class ExpertsChecker(Rig):
    """Each check returns why the plan is wrong, or None."""

    _bounds: dict[tuple[Routing, Values, bool], Any] = field(default_factory=dict)

    def exact(self, plan: Plan) -> str | None:
        return self._fault(plan, Routing.AWKWARD, self._whole_numbers)

    def full(self, plan: Plan) -> str | None:
        routings = Routing.AWKWARD, Routing.ONE_EXPERT, Routing.NO_EXPERT
        cases = [(x, self._whole_numbers) for x in routings]
        cases += [
            (Routing.AWKWARD, x.values) for x in small_scales_probes(self.problem.products[0])
        ]
        cases.append((Routing.ALL_HERE, UNIFORM))
        if self.problem.total_experts:  # Otherwise the two routings are the same.
            cases.append((Routing.BALANCED, UNIFORM))
        return next(filter(None, (self._fault(plan, *x) for x in cases)), None)

    def keep_output(self, plan: Plan) -> None:
        """No output would serve, since each token count has a routing of its own."""

    @property
    def _whole_numbers(self) -> Values:
        return exact_probes(self.problem.products[0])[0].values

    def _fault(self, plan: Plan, routing: Routing, values: Values) -> str | None:
        p, operands, probes = self.problem, self.operands, self.backend.probes
        is_exact = bool(values.limit)
        operands.memory.load(values)
        call = operands.arguments(1, 0, routing=routing)
        try:
            untouched, _ = self.run(plan, call, None, times=2 - is_exact)
        except PlanError as error:
            return reason_for(error)
        rounds = rounds_x(p, self.runner.steps_of(plan))
        if (case := (routing, values, rounds)) not in self._bounds:
            error_of = fp8_sum_error if rounds and p.quantization.is_fp8 else sum_error
            allowed = Allowance(0 if is_exact else error_of(p.k), error_of(p.inner), rounds)
            ids = operands.memory.routings.first_ids(routing, p.n)
            self._bounds[case] = probes.bound_experts(p, call, ids, allowed)
        if wrong := probes.compare_bounds(p, call.c, self._bounds[case]):
            share = f"{wrong.elements} of {p.c.elements} outputs are wrong"
            example = f"{wrong.got:.9g} for {wrong.expected:.9g}"
            return Wrong(f"{share} on {_WORDS[routing]}, such as {example}")
        if probes.checksum(operands.output) != untouched:
            return Wrong("it writes outside its output")
        return None
