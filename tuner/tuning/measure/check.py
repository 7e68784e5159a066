"""Decides whether a plan is right, against a reference that is not the library under test."""

import math
from dataclasses import dataclass, field, replace

from tuner.backends.interface import Arguments, Backend, Expectation, Span, Values
from tuner.backends.runner import Runner
from tuner.core.dtypes import DType
from tuner.core.epilogue import Activation
from tuner.core.errors import PlanError, UnsteadyError
from tuner.core.plans.plan import Plan
from tuner.core.problem import Problem
from tuner.kernels.prologues.byte_inputs import rounds_x
from tuner.tuning.measure.memory import PEAK, UNIFORM, gate_reach, typical_token
from tuner.tuning.measure.operands import Operands

LARGEST_INTEGER = 8
# One output can be right by luck, so a small problem is probed again with other numbers.
MIN_OUTPUTS, MAX_PROBES = 64, 8
# The GPU's fast tanh is good to 2^-11, and is exactly 1 well before its argument reaches 8.
GELU_TOLERANCE = 2.0**-8
# Gates are our own code, good to a few bits of fp32 on the probe's inputs, which are below 32.
GATE_TOLERANCE = 2.0**-16
# Hopper's FP8 tensor cores keep about 14 bits of a partial sum, and a weight that is widened with
# its scale keeps 8. This is for each √k.
FP8_TOLERANCE = 2.0**-8
# A product of a quantised probe's two scales is up to this many times the least.
SCALE_SPREAD = 64
# A 4-bit probe's weight is up to this many times the least, and typically near the second.
WEIGHT_SPREAD, TYPICAL_WEIGHT = 16 * 8, 6
E4M3_SPREAD = 3  # Scales with a fraction make the first so many times larger.
SMALL_SCALES_SHIFT = 7
# MI200's matrix cores read fp16 numbers below 2^-14 as 0. A short sum seldom holds two of them.
FLUSHING_ARCHITECTURE, FLUSH_TOLERANCE = "gfx90a", 2.0**-13


class Wrong(str):
    """The reason of a check that saw a wrong output, and not just a refusal to run."""


def reason_for(error: PlanError) -> str:
    return Wrong(error) if isinstance(error, UnsteadyError) else str(error)


@dataclass(frozen=True)
class Probe:
    name: str
    values: Values
    alpha: complex
    beta: complex
    absolute: float = 0
    relative: float = 0
    in_place: bool = False  # the residual is the output itself


def exact_probes(problem: Problem) -> list[Probe]:
    """The probes have whole numbers so small that every partial sum is exact in the accumulator.

    Any order of summing then gives the true result, rounded once. So there is no tolerance in
    which a dropped tail of K, or partial sums kept in 16 bits, could hide.
    """
    exact_up_to = 2**problem.out_dtype.accumulator.precision - 2 * LARGEST_INTEGER
    limit = max(1, min(LARGEST_INTEGER, math.isqrt(exact_up_to // _terms(problem))))
    term: float = limit**2
    if problem.is_quantised:
        by_sums = problem.quantization.scales_sums
        spread, typical = (
            (PEAK * SCALE_SPREAD, typical_token(problem) / 3)
            if by_sums
            else (WEIGHT_SPREAD, TYPICAL_WEIGHT)
        )
        spread *= E4M3_SPREAD if problem.quantization.has_row_scale else 1
        limit = max(1, min(LARGEST_INTEGER, exact_up_to // (problem.k * spread)))
        term = limit * typical
    count = min(MAX_PROBES, math.ceil(MIN_OUTPUTS / problem.c.elements))
    alpha, tolerance = 1.0, _activation_tolerance(problem)
    if problem.epilogue.is_gated:  # large sums would all be clamped, or would close the gate
        alpha = 2.0 ** -math.ceil(math.log2(math.sqrt(problem.k) * term / 6 / gate_reach(problem)))
    values = (Values(2 + i, limit) for i in range(count))
    return [Probe("the exact probe", each, alpha, 1, tolerance) for each in values]


def small_scales_probes(problem: Problem) -> list[Probe]:
    """A pipeline has a quicker decoder for small scales, which the usual exact probe lacks."""
    if not problem.quantization.scales_weights or problem.dtype is not DType.BF16:
        return []
    first = exact_probes(problem)[0]
    values = first.values._replace(shift=SMALL_SCALES_SHIFT)
    return [replace(first, name="the exact probe, with small scales", values=values)]


def random_probe(problem: Problem, architecture: str) -> Probe:
    """The probe has full mantissas, to catch rounded inputs, and an alpha and a beta other than 1.

    A residual is added in place here, and from a matrix of its own in the exact probe.
    """
    dtype, accumulator, k = problem.dtype, problem.out_dtype.accumulator, _terms(problem)
    if accumulator is DType.INT32:
        return Probe("random data", UNIFORM, 1, 1, in_place=True)
    # Each of k steps rounds a sum of about √k. Errors that round to nearest add up as √k.
    steps = 4.0 * (k + 1)
    if dtype.precision < accumulator.precision:
        steps += k**1.5  # tensor cores truncate, so their errors share a sign
    absolute = steps * 2.0**-accumulator.precision + _activation_tolerance(problem)
    if dtype is DType.TF32:
        absolute += 6 * math.sqrt(k) * 2.0**-dtype.precision
    if dtype is DType.INT8:
        absolute *= 127**2
    if dtype is DType.FP16 and architecture == FLUSHING_ARCHITECTURE:
        absolute += FLUSH_TOLERANCE
    format_ = problem.quantization
    if problem.a_dtype.is_fp8 or format_.scales_sums or format_.has_row_scale:
        absolute += math.sqrt(k) * FP8_TOLERANCE
    relative = 2.0**-problem.addend_dtype.precision
    alpha, beta = (0.75 + 0.5j, -0.5 + 0.25j) if dtype.is_complex else (0.75, -0.5)
    return Probe("random data", UNIFORM, alpha, beta, absolute, relative, in_place=True)


def _terms(problem: Problem) -> int:
    return problem.k * (2 if problem.dtype.is_complex else 1)


def _activation_tolerance(problem: Problem) -> float:
    if problem.epilogue.is_gated:
        return GATE_TOLERANCE * gate_reach(problem)
    return GELU_TOLERANCE if problem.epilogue.activation is Activation.GELU else 0


@dataclass
class Rig:
    """What a check runs a plan on."""

    backend: Backend
    problem: Problem
    runner: Runner
    operands: Operands

    def run(
        self, plan: Plan, call: Arguments, before: Values | None, times: int
    ) -> tuple[int, int]:
        """Returns y's checksums before and after. Raises `PlanError` if it fails or varies."""
        output, probes, after = self.operands.output, self.backend.probes, set()
        workspace = self.operands.memory.workspace
        for _ in range(times):
            # What an earlier plan left there could make up for a step that this one skips.
            if scratch_bytes := min(self.runner.scratch_bytes(plan), workspace.size):
                probes.fill(Span(workspace.address, scratch_bytes), DType.BF16, None)
            self.operands.reset_output(before)
            untouched = probes.checksum(output)
            self.runner.load_kernels(plan)  # the wait for a compiler is not the plan's
            with self.backend.guard.running([plan], self.problem.nominal_us):
                self.runner.launch(plan, call)
                after.add(probes.checksum(output))
        if len(after) > 1:
            raise UnsteadyError("two runs on the same data gave different bits")
        return untouched, after.pop()


@dataclass
class Checker(Rig):
    """Each check returns why the plan is wrong, or None."""

    # Checksums of outputs that the reference has passed. Right plans give equal bits in the exact
    # probe, so most need no reference of their own.
    _passed: set[tuple[Probe, bool, int]] = field(default_factory=set)

    def exact(self, plan: Plan) -> str | None:
        faults = (self._fault(plan, probe) for probe in exact_probes(self.problem))
        return next(filter(None, faults), None)

    def full(self, plan: Plan) -> str | None:
        probe = random_probe(self.problem, self.backend.target.architecture)
        small = (self._fault(plan, x) for x in small_scales_probes(self.problem))
        fault = self.exact(plan) or next(filter(None, small), None)
        return fault or self._fault(plan, probe, twice=True)

    def agree(self, *plans: Plan) -> bool:
        """Says whether the plans give equal bits in the exact probe, which takes no reference."""
        call, before = self._set_up(exact_probes(self.problem)[0])
        try:
            return len({self.run(plan, call, before, times=1)[1] for plan in plans}) == 1
        except PlanError:
            return False

    def keep_output(self, plan: Plan) -> None:
        """If the plan passes the exact probe, its output is the reference for any smaller n."""
        probe = exact_probes(self.problem)[0]
        if not self._fault(plan, probe):
            call, before = self._set_up(probe)
            _, checksum = self.run(plan, call, before, times=1)
            if (probe, False, checksum) in self._passed:
                self.operands.memory.keep_output(probe.values, self._c_at(call.c))

    def _c_at(self, address: int) -> Span:
        return Span(address, self.problem.out_dtype.bytes_of(self.problem.c.extent))

    def _set_up(self, probe: Probe) -> tuple[Arguments, Values | None]:
        """Unless the product is added to it, the output starts as NaN, which never passes."""
        call = self.operands.arguments(probe.alpha, probe.beta, in_place=probe.in_place)
        self.operands.memory.load(probe.values)
        return call, probe.values.other(2) if call.beta and call.addend == call.c else None

    def _pass_kept_output(self, probe: Probe, call: Arguments, before: Values | None) -> None:
        kept = self.operands.memory.right_outputs.get(probe.values)
        if kept and not any(passed == probe for passed, *_ in self._passed):
            self.operands.reset_output(before)
            self.backend.device.copy(call.c, self._c_at(kept.address))
            self._passed.add((probe, False, self.backend.probes.checksum(self.operands.output)))

    def _fault(self, plan: Plan, probe: Probe, twice: bool = False) -> str | None:
        operands, probes = self.operands, self.backend.probes
        call, before = self._set_up(probe)
        self._pass_kept_output(probe, call, before)
        try:
            untouched, checksum = self.run(plan, call, before, times=1 + twice)
        except PlanError as error:
            return reason_for(error)
        # Whole numbers round without loss, so the reference need not.
        rounds = not probe.values.limit and rounds_x(self.problem, self.runner.steps_of(plan))
        if (probe, rounds, checksum) in self._passed:
            return None

        a, b, c = operands.memory.scales
        expect = Expectation(
            operands.output, before, probe.absolute, probe.relative, a * b, c, rounds
        )
        if wrong := probes.compare(self.problem, call, expect):
            share = f"{wrong.elements} of {self.problem.c.elements} outputs are wrong"
            example = f"{wrong.got:.9g} for {wrong.expected:.9g}"
            return Wrong(f"{share} on {probe.name}, such as {example}")
        if probes.checksum(operands.output) != untouched:
            return Wrong("it writes outside its output")
        self._passed.add((probe, rounds, checksum))
        return None
