"""Decides whether a plan is right, against a reference that is not the library under test."""

import math
from dataclasses import dataclass, field

from tuner.backends.interface import Backend, Expectation, Values
from tuner.backends.runner import Runner
from tuner.dtypes import DType
from tuner.errors import PlanError
from tuner.measure.operands import UNIFORM, Operands
from tuner.plan import Plan
from tuner.problem import Problem

LARGEST_INTEGER = 8
# One output can be right by luck, so a small problem is probed again with other numbers.
MIN_OUTPUTS, MAX_PROBES = 64, 8


@dataclass(frozen=True)
class Probe:
    name: str
    values: Values
    alpha: float
    beta: float
    absolute: float = 0
    relative: float = 0


def exact_probes(problem: Problem) -> list[Probe]:
    """Whole numbers so small that every partial sum is exact in the accumulator.

    Any order of summing then gives the true result, rounded once. So there is no tolerance in
    which a dropped tail of K, or partial sums kept in 16 bits, could hide.
    """
    exact_up_to = 2**problem.dtype.accumulator.precision - LARGEST_INTEGER
    limit = max(1, min(LARGEST_INTEGER, math.isqrt(exact_up_to // problem.k)))
    count = min(MAX_PROBES, math.ceil(MIN_OUTPUTS / problem.c.elements))
    return [Probe("the exact probe", Values(2 + i, limit), 1, 1) for i in range(count)]


def random_probe(problem: Problem) -> Probe:
    """Full mantissas, to catch inputs that are rounded, and an alpha and a beta that are not 1."""
    dtype, k = problem.dtype, problem.k
    # Each of k steps rounds a sum of about √k. Errors that round to nearest add up as √k.
    steps = 4.0 * (k + 1)
    if dtype.precision < dtype.accumulator.precision:
        steps += k**1.5  # tensor cores truncate, so their errors share a sign
    absolute = steps * 2.0**-dtype.accumulator.precision
    if dtype is DType.TF32:
        absolute += 6 * math.sqrt(k) * 2.0**-dtype.precision
    relative = 2 * 2.0**-problem.out_dtype.storage.precision
    return Probe("random data", UNIFORM, 0.75, -0.5, absolute, relative)


@dataclass
class Checker:
    """Each check returns why the plan is wrong, or None."""

    backend: Backend
    problem: Problem
    runner: Runner
    operands: Operands
    # Checksums of outputs that the reference has passed. Right plans give equal bits in the exact
    # probe, so most need no reference of their own.
    _passed: set[tuple[Probe, int]] = field(default_factory=set)

    def exact(self, plan: Plan) -> str | None:
        faults = (self._fault(plan, probe) for probe in exact_probes(self.problem))
        return next(filter(None, faults), None)

    def full(self, plan: Plan) -> str | None:
        return self.exact(plan) or self._fault(plan, random_probe(self.problem), twice=True)

    def _fault(self, plan: Plan, probe: Probe, twice: bool = False) -> str | None:
        operands, probes = self.operands, self.backend.probes
        # Unless the product is added to it, the output starts as NaN, which never passes.
        before = probe.values.other(2) if self.problem.accumulate else None
        call = operands.arguments(probe.alpha, probe.beta)
        operands.load(probe.values)

        outputs = set()
        for _ in range(1 + twice):
            operands.reset_output(before)
            untouched = probes.checksum(operands.output)
            try:
                self.runner.launch(plan, call)
            except PlanError as error:
                return str(error)
            outputs.add(checksum := probes.checksum(operands.output))
        if len(outputs) > 1:
            return "two runs on the same data gave different bits"
        if (probe, checksum) in self._passed:
            return None

        expect = Expectation(operands.output, before, probe.absolute, probe.relative)
        if wrong := probes.compare(self.problem, call, expect):
            share = f"{wrong.elements} of {self.problem.c.elements} outputs are wrong"
            return f"{share} on {probe.name}, such as {wrong.got:.9g} for {wrong.expected:.9g}"
        if probes.checksum(operands.output) != untouched:
            return "it writes outside its output"
        self._passed.add((probe, checksum))
        return None
