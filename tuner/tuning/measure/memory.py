"""The device memory on which a problem, or smaller ones of its kind, are timed and checked."""

import math
import struct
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
# A quantised probe's x has whole numbers up to this, and this in every block. They round to FP8
# without loss, since 448 is 7 times a power of two.
PEAK = 7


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
            aligned(p.quantization.token_grid.bytes_of(p.n, p.k)) * p.quantization.is_fp8,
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
            self.weights = [Weights(x, p.experts, copies, self._allocate) for x in p.products]
            spans = [self._allocate(size) for size in sizes]
            if p.experts:
                self.routings = Routings(backend, p, self._allocate)
        except MemoryError as error:
            self.close()
            sizes_text = f"{needed / 2**30:.1f} GiB of GPU memory, and {free / 2**30:.1f} GiB"
            raise OutOfMemoryError(f"it needs {sizes_text} is free") from error
        self.b, self.output, self.residual, self._scales, self._b_scales = spans[:5]
        self.workspace, self.scratch = spans[5:]

        self._fill_weights(copies, UNIFORM)
        self.scales = Scales()
        self._loaded: Values | None = None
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
        if p.quantization.is_fp8:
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

    def keep_output(self, values: Values, output: Span) -> None:
        """Keeps a copy of the output, if there is room for one."""
        with suppress(MemoryError):
            self.right_outputs[values] = kept = self._allocate(output.size)
            self._backend.device.copy(kept.address, output)

    def scale_addresses(self, copy: int) -> tuple[int, int, int]:
        """Returns where the scales of A, B and C lie, for that copy of A."""
        p, first = self._problem, self._scales.address
        if p.is_quantised:
            return self.weights[0].addresses(copy)[1], self._b_scales.address * p.dtype.is_fp8, 0
        if not p.dtype.is_fp8:
            return 0, 0, 0
        return first, first + ALIGNMENT, (first + 2 * ALIGNMENT) * p.out_dtype.is_fp8

    def _fill_weights(self, copies: int, values: Values) -> None:
        for index, weights in enumerate(self.weights):
            # Nothing makes up for the second product's smaller scales, so its bias shrinks too.
            bias_unit = 2.0 ** -(index * values.shift)
            weights.fill(self._backend.probes, copies, values.other(10 * index), bias_unit)

    def _fill_scaled_tokens(self, values: Values, unit: float) -> None:
        """Scales differ from token to token. A 16-bit B has its own built in."""
        probes, p, peak = self._backend.probes, self._problem, PEAK * bool(values.limit)
        probes.fill(self.b, p.dtype, values.other(1)._replace(limit=peak))
        probes.fill_scales(self._b_scales, DType.FP32, values.other(6), unit)
        if not p.dtype.is_fp8:
            probes.scale_tokens(p, self.b.address, self._b_scales.address, peak)

    def _allocate(self, size: int) -> Span:
        if not size:
            return Span(0, 0)
        span = self._backend.device.allocate(size)
        self._cleanup.callback(self._backend.device.free, span)
        return span


def _has_one_scale(problem: Problem) -> bool:
    return problem.dtype.is_fp8 and not problem.is_quantised


def _unit_for(problem: Problem, values: Values) -> float:
    """Returns a power of two for x, at which gates are neither all shut nor all clamped."""
    x = PEAK if values.limit and problem.quantization.is_fp8 else max(1, values.limit)
    return 2.0 ** -math.ceil(math.log2(math.sqrt(problem.k) * max(1, values.limit) * x / 9))


def _scales_for(problem: Problem, values: Values) -> Scales:
    """Powers of two keep whole numbers exact. An FP8 output is scaled to seldom saturate."""
    typical = math.sqrt(problem.k) * max(1, values.limit) ** 2 / 3
    fit = 2.0 ** -math.ceil(math.log2(typical / 32))
    a, b, c = (0.25, 2, fit) if values.limit else (0.75, 1.25, 0.875 * fit)
    return Scales(a, b, c if problem.out_dtype.is_fp8 else 1)


def output_bytes(problem: Problem) -> int:
    return aligned(problem.out_dtype.bytes_of(problem.c.extent)) + 2 * GUARD_BYTES
