"""Launches the kernels of `probes.cu` through CuPy."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import cupy
import numpy as np

from tuner.backends.faults import device_faults
from tuner.backends.interface import Allowance, Arguments, Expectation, Mismatch, Span, Values
from tuner.backends.reference import ACTIVATIONS, BYTE_SCALES, INNER_SHIFT, SCALE_SHIFTS
from tuner.core.dtypes import DType
from tuner.core.problem import Problem

_SOURCES = "formats.cu", "probes.cu"
_MACROS = "A_TYPE", "B_TYPE", "OUT", "ADDEND", "BIAS", "A_SCALE"
_CHUNK = 64
_PAIR_BYTES = 256 << 20  # the most that the reference for experts holds of their products
_THREADS = 256
_BLOCKS_PER_SM = 8
_PARTS = {DType.COMPLEX64: DType.FP32, DType.COMPLEX128: DType.FP64}


class CupyProbes:
    def __init__(self, stream: Any, sm_count: int, options: tuple[str, ...] = ()) -> None:
        self._stream, self._options = stream, options
        self._grid = (sm_count * _BLOCKS_PER_SM,)
        self._kernels: dict[tuple[str, tuple[str, ...]], Any] = {}

    def fill(self, span: Span, dtype: DType, values: Values | None, unit: float = 1) -> None:
        part = _PARTS.get(dtype, dtype.storage)
        kernel = self._kernel("fill", _only(part))
        self._launch(
            kernel, span.address, span.size // part.size, *_seed_and_limit(values), float(unit)
        )

    def fill_scales(
        self, span: Span, dtype: DType, values: Values, most: float = 1, pitch: int = 0
    ) -> None:
        kernel, pitch = self._kernel("fill_scales", _only(dtype)), pitch or dtype.size
        last = span.address + pitch - dtype.size
        self._launch(kernel, last, span.size // pitch, pitch, *_seed_and_limit(values), float(most))

    def fill_bytes(self, span: Span, seed: int, choices: range) -> None:
        self._launch(self._kernel("fill_bytes"), *span, seed, choices.start, len(choices))

    def scale_tokens(self, problem: Problem, b: int, scales: int, peak: int) -> None:
        kernel = self._kernel("scale_tokens", _only(problem.dtype))
        self._launch(kernel, b, scales, *_token_sizes(problem), peak)

    def read(self, span: Span) -> None:
        # The sink is the span itself, whose contents matter to nobody.
        self._launch(self._kernel("read_all"), span.address, span.size // 16, span.address)

    def checksum(self, span: Span) -> int:
        return int(self._report(self._kernel("checksum"), span.address, span.size // 8)[0])

    def compare(self, problem: Problem, call: Arguments, expect: Expectation) -> Mismatch | None:
        p = problem
        scale = _scale_type(p)
        formats = _formats(p.a_dtype, p.dtype, p.out_dtype, p.addend_dtype, p.bias_dtype, scale)
        alpha, beta = complex(call.alpha) * expect.product_scale, complex(call.beta)
        scales = (call.scale_a, call.scale_b) if p.is_quantised else (0, 0)
        if expect.rounds_x:
            largest = self._largest(p, call.b)
            scales = call.scale_a, largest.data.ptr
        report = self._report(
            self._kernel("compare", formats),
            *(call.a, call.b, expect.output.address, call.bias),
            call.residual if call.residual != call.c else 0,
            (call.c - expect.output.address) // p.out_dtype.size,
            *(p.m, p.n, p.k, p.batch, "NTC".index(p.transa), "NTC".index(p.transb)),
            *(p.lda, p.ldb, p.ldc, p.stride_a, p.stride_b, p.stride_c),
            *(ACTIVATIONS[p.epilogue], float(p.gate_limit)),
            *(*scales, call.zero_points, *SCALE_SHIFTS[p.quantization], int(expect.rounds_x)),
            *_seed_and_limit(expect.before),
            *(alpha.real, alpha.imag, beta.real, beta.imag),
            *map(float, (expect.output_scale, expect.absolute, expect.relative)),
        )
        return _mismatch(report)

    def bound_experts(
        self, problem: Problem, call: Arguments, ids: Sequence[int], allowed: Allowance
    ) -> Any:
        p = problem
        widths = max(p.k, p.inner), max(p.k, p.m)
        each = max(1, _PAIR_BYTES // (8 * sum(widths) * p.top_k))
        with device_faults(), self._stream:
            bounds = cupy.empty((p.n, p.k, 2), np.float32)
            for first in range(0, p.n, each):
                own = ids[first * p.top_k : (first + each) * p.top_k]
                # Not as a plan skips tokens, so that a slip there shows.
                part = call._replace(
                    b=call.b + 2 * first * p.k,
                    expert_ids=call.expert_ids + 4 * first * p.top_k,
                    expert_weights=call.expert_weights + 4 * first * p.top_k,
                )
                room = [cupy.zeros((len(own), width, 2), np.float32) for width in widths]
                self._bound_tokens(p, part, own, allowed, *room, bounds[first:])
        return bounds

    def _bound_tokens(
        self,
        p: Problem,
        call: Arguments,
        ids: Sequence[int],
        allowed: Allowance,
        *room: Any,
    ) -> None:
        """`room` has arrays for each pair's inputs and its sums, and for the tokens' bounds."""
        chunks, pairs, inner = cupy.asarray(_chunks(ids, p.experts), np.int32), len(ids), p.inner
        listed, inputs, sums, bounds = (x.data.ptr for x in (chunks, *room))

        def run(name: str, *arguments: float) -> None:
            self._launch(self._experts_kernel(name, p), *arguments)

        shifts, rest = SCALE_SHIFTS[p.quantization], (listed, len(chunks), inputs, sums)
        first = call.a, call.scale_a, call.zero_points, call.bias
        second = call.down, call.down_scales, call.down_zero_points, call.down_bias
        routing = call.expert_ids, call.expert_weights
        run("spread_tokens", call.b, inputs, pairs, p.top_k, p.k)
        if allowed.rounds_inputs:
            run("round_pairs", inputs, pairs, p.k, shifts[1])
        run("multiply_pairs", *first, *shifts, p.m, p.k, *rest, float(allowed.first_error))
        run("gate_pairs", sums, inputs, pairs, inner, ACTIVATIONS[p.epilogue], float(p.gate_limit))
        if allowed.rounds_inputs:
            run("round_pairs", inputs, pairs, inner, INNER_SHIFT)
        run("multiply_pairs", *second, *shifts, p.k, inner, *rest, float(allowed.second_error))
        run("add_pairs", sums, *routing, bounds, pairs // p.top_k, p.top_k, p.experts, p.k)

    def compare_bounds(self, problem: Problem, c: int, bounds: Any) -> Mismatch | None:
        kernel = self._experts_kernel("compare_bounds", problem)
        return _mismatch(self._report(kernel, c, bounds.data.ptr, problem.c.elements))

    def _experts_kernel(self, name: str, p: Problem) -> Any:
        formats = _formats(p.a_dtype, *[p.dtype] * 4, _scale_type(p))
        return self._kernel(name, formats, "experts.cu")

    def _largest(self, p: Problem, b: int) -> Any:
        """Returns the largest of the numbers of B that would share each scale."""
        with device_faults(), self._stream:
            largest = cupy.empty(p.n * -(-p.k >> SCALE_SHIFTS[p.quantization][1]), np.float32)
        kernel = self._kernel("find_largest", _only(p.dtype))
        self._launch(kernel, b, largest.data.ptr, *_token_sizes(p))
        return largest

    def _report(self, kernel: Any, *arguments: float) -> Any:
        """Runs a kernel whose last argument is three zeroed words, and returns them."""
        with device_faults(), self._stream:
            words = cupy.zeros(3, np.uint64)
            self._launch(kernel, *arguments, words.data.ptr)
            return words.get()

    def _launch(self, kernel: Any, *arguments: float) -> None:
        # CuPy passes a Python int as 64 bits, and a float as a double.
        with device_faults(), self._stream:
            kernel(self._grid, (_THREADS,), arguments)

    def _kernel(self, name: str, formats: tuple[str, ...] | None = None, *more: str) -> Any:
        key = name, formats or _only(DType.FP32)
        if key not in self._kernels:
            source = "".join(
                files("tuner.backends").joinpath(x).read_text() for x in (*_SOURCES, *more)
            )
            options = "-std=c++17", f"-DCOMPARE={int(name == 'compare' or bool(more))}", *key[1]
            self._kernels[key] = cupy.RawKernel(source, name, (*options, *self._options))
        return self._kernels[key]


def _mismatch(report: Any) -> Mismatch | None:
    got, expected = report[1:].view(np.float64).tolist()
    return Mismatch(int(report[0]), got, expected) if report[0] else None


def _chunks(ids: Sequence[int], experts: int) -> list[list[int]]:
    """Returns each expert's pairs in chunks, as `multiply_pairs` takes them."""
    pairs: dict[int, list[int]] = {expert: [] for expert in range(experts)}
    for pair, expert in enumerate(ids):
        pairs.get(expert, []).append(pair)
    return [
        [expert, *own[first : first + _CHUNK], *[-1] * (first + _CHUNK - len(own))]
        for expert, own in pairs.items()
        for first in range(0, len(own), _CHUNK)
    ]


@cache
def _formats(*dtypes: DType) -> tuple[str, ...]:
    macros = zip(_MACROS, dtypes, strict=True)
    defines = (f"-D{macro}={_PARTS.get(dtype, dtype.storage)}_format" for macro, dtype in macros)
    return *defines, f"-DPARTS={1 + dtypes[0].is_complex}"


def _scale_type(p: Problem) -> DType:
    return BYTE_SCALES.get(p.quantization) or p.quantization.scale_dtype(p.dtype)


def _only(dtype: DType) -> tuple[str, ...]:
    return _formats(*[dtype] * len(_MACROS))


def _token_sizes(p: Problem) -> tuple[int, int, int, int]:
    return p.n, p.k, p.ldb, SCALE_SHIFTS[p.quantization][1]


def _seed_and_limit(values: Values | None) -> tuple[int, int]:
    return (values.seed, values.limit) if values else (0, -1)
