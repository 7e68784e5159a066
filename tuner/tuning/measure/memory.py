"""The device memory on which a problem, or smaller ones of its kind, are timed and checked."""

import math
import struct
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import NamedTuple

from tuner.backends.interface import Backend, Span, Values
from tuner.core.dtypes import DType
from tuner.core.errors import OutOfMemoryError
from tuner.core.problem import Problem
from tuner.core.routing import Routing
from tuner.core.target import Conditions
from tuner.tuning.measure.routings import Routings, routing_bytes
from tuner.tuning.measure.weights import ALIGNMENT, Weights, aligned, bias_bytes, copy_sizes

GUARD_BYTES = 64 << 10
MAX_LAUNCHES = 512  # in one recording
# L2 does not evict in strict order, so clearing it takes more than its own size.
EVICTION_FACTOR = 4
UNIFORM = Values(seed=1)
# Where x may be rounded, a probe's has whole numbers up to this, and a peak in every block. They
# round without loss, since FP8's 448 is 7 times a power of two, and int8's largest is 127.
PEAK = 7
_PEAKS = {DType.FP8_E4M3: PEAK, DType.INT8: 127}
# A gate with a limit and a squared ReLU give larger numbers, which this shift keeps inside fp16.
_LARGE_INNER_SHIFT = 5


class Scales(NamedTuple):
    a: float = 1
    b: float = 1
    c: float = 1


class Memory:
    """Copies of A to rotate through, B, C between two guards, and whatever else a call takes."""

    def __init__(self, backend: Backend, problem: Problem, conditions: Conditions) -> None:
        self._backend, self._problem = backend, problem
        self._cold = conditions.cache == "cold"
        self._cleanup = ExitStack()
        device, p = backend.device, problem
        sizes = (
            aligned(p.dtype.bytes_of(p.b.extent)),
            output_bytes(p),
            output_bytes(p) * p.residual,
            len(Scales()) * ALIGNMENT * _has_one_scale(p),
            aligned(p.quantization.token_grid.bytes_of(p.n, p.k)) * _has_token_scales(p),
            conditions.workspace_bytes,
            EVICTION_FACTOR * device.l2_bytes,
        )
        fixed = sum(sizes) + sum(bias_bytes(x, p.experts) for x in p.products)
        fixed += (len(Routing) + 1) * routing_bytes(p)
        free, each = device.free_bytes(), sum(sum(copy_sizes(x, p.experts)) for x in p.products)
        # Fewer tokens reach fewer experts, and so need more copies.
        wanted = self.copies_wanted(replace(p, n=1) if p.experts else p)
        copies = max(1, min(wanted, (free - fixed) * 3 // 4 // each))
        needed = fixed + copies * each
        try:
            if needed > free:
                raise MemoryError
            self.weights = [Weights(x, p.experts, copies, self.allocate) for x in p.products]
            spans = [self.allocate(size) for size in sizes]
            if p.experts:
                self.routings = Routings(backend, p, self.allocate)
        except MemoryError as error:
            self.close()
            sizes_text = f"{needed / 2**30:.2f} GiB of GPU memory, and {free / 2**30:.2f} GiB"
            raise OutOfMemoryError(f"it needs {sizes_text} is free") from error
        self.b, self.output, self.residual, self._scales, self.b_scales = spans[:5]
        self.workspace, self.scratch = spans[5:]

        self._fill_weights(copies, UNIFORM)
        self.scales = Scales()
        self._loaded: object = None
        self.right_outputs: dict[Values, Span] = {}  # by their inputs

    def close(self) -> None:
        self._cleanup.close()

    def copies_wanted(self, problem: Problem) -> int:
        """A model reads each weight once a step, so no launch may find its copy in the cache."""
        enough = math.ceil(2 * self._backend.device.l2_bytes / problem.weight_bytes)
        return min(enough, MAX_LAUNCHES) if self._cold else 1

    def load(self, values: Values) -> None:
        """Fills the first copy of A, and every other input."""
        if values == self._loaded:
            return
        fill, p = self._backend.probes.fill, self._problem
        self._fill_weights(1, values)
        unit = (_unit_for(p, values) if p.experts else 1) * 2**values.shift
        if _has_token_scales(p):
            self._fill_scaled_tokens(values, unit)
        else:
            fill(self.b, p.dtype, values.other(1), unit)
        if p.experts:
            self.routings.load(values.other(8))
        if p.residual:
            fill(self.residual, p.addend_dtype, values.other(3))
        if _has_one_scale(p):
            self.scales = _scales_for(p, values)
            words = (struct.pack("f", scale).ljust(ALIGNMENT) for scale in self.scales)
            self._backend.device.upload(self._scales.address, b"".join(words))
        self._loaded = values

    def load_by(self, fill: Callable[[], None]) -> None:
        """Has another fill the inputs, unless it was the last to."""
        if fill != self._loaded:
            fill()
            self._loaded = fill

    def keep_output(self, values: Values, output: Span) -> None:
        """Keeps a copy of the output, if there is room for one."""
        with suppress(MemoryError):
            self.right_outputs[values] = kept = self.allocate(output.size)
            self._backend.device.copy(kept.address, output)

    def scale_addresses(self, copy: int) -> tuple[int, int, int]:
        """Returns where the scales of A, B and C lie, for that copy of A."""
        p, first = self._problem, self._scales.address
        if p.is_quantised:
            return self.weights[0].addresses(copy)[1], self.b_scales.address * p.dtype.is_fp8, 0
        if not p.dtype.is_fp8:
            return 0, 0, 0
        return first, first + ALIGNMENT, (first + 2 * ALIGNMENT) * p.out_dtype.is_fp8

    def _fill_weights(self, copies: int, values: Values) -> None:
        for index, weights in enumerate(self.weights):
            # Nothing makes up for the second product's smaller scales, so its bias shrinks too.
            own = values.other(10 * index)
            if index and (self._problem.gate_limit or self._problem.epilogue.needs_experts):
                own = own._replace(shift=own.shift + _LARGE_INNER_SHIFT)
            weights.fill(self._backend.probes, copies, own, 2.0 ** -(index * own.shift))

    def _fill_scaled_tokens(self, values: Values, unit: float) -> None:
        """Scales differ from token to token. A 16-bit B has its own built in."""
        probes, p, is_whole = self._backend.probes, self._problem, bool(values.limit)
        probes.fill(self.b, p.dtype, values.other(1)._replace(limit=PEAK * is_whole))
        probes.fill_scales(self.b_scales, DType.FP32, values.other(6), unit)
        if not p.dtype.is_fp8:
            probes.scale_tokens(
                p, self.b.address, self.b_scales.address, _PEAKS[p.a_dtype] * is_whole
            )

    def allocate(self, size: int) -> Span:
        if not size:
            return Span(0, 0)
        span = self._backend.device.allocate(size)
        self._cleanup.callback(self._backend.device.free, span)
        return span


def _has_one_scale(problem: Problem) -> bool:
    return problem.dtype.is_fp8 and not problem.is_quantised


def _has_token_scales(problem: Problem) -> bool:
    return bool(problem.quantization.rounded_type)


def typical_token(problem: Problem) -> int:
    """Returns the limit of whole numbers that would be as large as x's, with their peaks."""
    # One peak of 127 among 128 numbers up to 7 gives the mean square of whole numbers up to 20.
    return 20 if problem.a_dtype is DType.INT8 else PEAK


def gate_reach(problem: Problem) -> float:
    """Returns how much larger than usual a gate's inputs must be, for many to meet its limit."""
    return max(1, problem.gate_limit / 2)


def _unit_for(problem: Problem, values: Values) -> float:
    """Returns a power of two for x, at which gates are neither all shut nor all clamped."""
    x = typical_token(problem) if values.limit and _has_token_scales(problem) else values.limit or 1
    typical = math.sqrt(problem.k) * max(1, values.limit) * x
    return 2.0 ** -math.ceil(math.log2(typical / 9 / gate_reach(problem)))


def _scales_for(problem: Problem, values: Values) -> Scales:
    """Powers of two keep whole numbers exact. An FP8 output is scaled to seldom saturate."""
    typical = math.sqrt(problem.k) * max(1, values.limit) ** 2 / 3
    fit = 2.0 ** -math.ceil(math.log2(typical / 32))
    a, b, c = (0.25, 2, fit) if values.limit else (0.75, 1.25, 0.875 * fit)
    return Scales(a, b, c if problem.out_dtype.is_fp8 else 1)


def output_bytes(problem: Problem) -> int:
    return aligned(problem.out_dtype.bytes_of(problem.c.extent)) + 2 * GUARD_BYTES
