"""The device memory on which a problem, or smaller ones of its kind, are timed and checked."""

import math
import struct
from contextlib import ExitStack
from typing import NamedTuple

from tuner.backends.interface import Backend, Span, Values
from tuner.core.dtypes import DType
from tuner.core.errors import OutOfMemoryError
from tuner.core.problem import Problem
from tuner.core.quantization import Quantization
from tuner.core.target import Conditions

ALIGNMENT = 256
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
            aligned(p.bias_dtype.bytes_of(p.m)) * p.epilogue.has_bias,
            len(Scales()) * ALIGNMENT * _has_one_scale(p),
            aligned(p.quantization.token_grid.bytes_of(p.n, p.k)) * p.quantization.is_fp8,
            conditions.workspace_bytes,
            EVICTION_FACTOR * device.l2_bytes,
        )
        free = device.free_bytes()
        each = copy_bytes(p), aligned(p.a_scale_bytes), aligned(p.zero_point_bytes)
        copies = max(1, min(self.copies_wanted(p), (free - sum(sizes)) * 3 // 4 // sum(each)))
        needed = sum(sizes) + copies * sum(each)
        try:
            if needed > free:
                raise MemoryError
            spans = [self._allocate(size) for size in (*(copies * x for x in each), *sizes)]
        except MemoryError as error:
            self.close()
            sizes_text = f"{needed / 2**30:.1f} GiB of GPU memory, and {free / 2**30:.1f} GiB"
            raise OutOfMemoryError(f"it needs {sizes_text} is free") from error
        self.a, self._a_scales, self._zero_points, self.b, self.output, self.residual = spans[:6]
        self.bias, self._scales, self._b_scales, self.workspace, self.scratch = spans[6:]

        self._fill_weights(copies, UNIFORM)
        self.scales = Scales()
        self._loaded: Values | None = None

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
        if p.quantization.is_fp8:
            self._fill_scaled_tokens(values)
        else:
            fill(self.b, p.dtype, values.other(1))
        if p.residual:
            fill(self.residual, p.addend_dtype, values.other(3))
        if p.epilogue.has_bias:
            fill(self.bias, p.bias_dtype, values.other(4))
        if _has_one_scale(p):
            self.scales = _scales_for(p, values)
            words = (struct.pack("f", scale).ljust(ALIGNMENT) for scale in self.scales)
            self._backend.device.upload(self._scales.address, b"".join(words))
        self._loaded = values

    def scale_addresses(self, copy: int) -> tuple[int, int, int]:
        """With that copy of A."""
        p, first = self._problem, self._scales.address
        if p.is_quantised:
            of_a = self._a_scales.address + copy * aligned(p.a_scale_bytes)
            return of_a, self._b_scales.address * p.dtype.is_fp8, 0
        if not p.dtype.is_fp8:
            return 0, 0, 0
        return first, first + ALIGNMENT, (first + 2 * ALIGNMENT) * p.out_dtype.is_fp8

    def zero_point_address(self, copy: int) -> int:
        return self._zero_points.address + copy * aligned(self._problem.zero_point_bytes)

    def _fill_weights(self, copies: int, values: Values) -> None:
        """Scales differ from group to group. With 4 bits, random weights stay within ±1."""
        probes, p = self._backend.probes, self._problem
        a = Span(self.a.address, copies * copy_bytes(p))
        scales = Span(self._a_scales.address, copies * aligned(p.a_scale_bytes))
        zero_points = Span(self._zero_points.address, copies * aligned(p.zero_point_bytes))
        shift = 4 * (p.quantization.is_4bit and not values.limit)
        if p.quantization.is_4bit:
            probes.fill_bytes(a, values.seed, range(256))
        else:
            probes.fill(a, p.a_dtype, values)
        if p.quantization is Quantization.MXFP4:
            probes.fill_bytes(scales, values.other(5).seed, range(124 - shift, 128 - shift))
        elif p.is_quantised:
            dtype = p.quantization.scale_dtype(p.dtype)
            probes.fill_scales(scales, dtype, values.other(5), 2.0**-shift)
        if zero_points.size:
            probes.fill_bytes(zero_points, values.other(7).seed, range(16))

    def _fill_scaled_tokens(self, values: Values) -> None:
        """Scales differ from token to token. A 16-bit B has its own built in."""
        probes, p, peak = self._backend.probes, self._problem, PEAK * bool(values.limit)
        probes.fill(self.b, p.dtype, values.other(1)._replace(limit=peak))
        probes.fill_scales(self._b_scales, DType.FP32, values.other(6))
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


def _scales_for(problem: Problem, values: Values) -> Scales:
    """Powers of two keep whole numbers exact. An FP8 output is scaled to seldom saturate."""
    typical = math.sqrt(problem.k) * max(1, values.limit) ** 2 / 3
    fit = 2.0 ** -math.ceil(math.log2(typical / 32))
    a, b, c = (0.25, 2, fit) if values.limit else (0.75, 1.25, 0.875 * fit)
    return Scales(a, b, c if problem.out_dtype.is_fp8 else 1)


def copy_bytes(problem: Problem) -> int:
    return aligned(problem.a_dtype.bytes_of(problem.a.extent))


def output_bytes(problem: Problem) -> int:
    return aligned(problem.out_dtype.bytes_of(problem.c.extent)) + 2 * GUARD_BYTES


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT
