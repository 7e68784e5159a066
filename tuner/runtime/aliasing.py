"""Whether a call's output shares bytes with an input. `aliasing.hpp` is the same in C++.

It is exact, since views that interleave, as two halves of each row do, are in common use.
"""

from collections.abc import Iterator
from typing import NamedTuple

from tuner.backends.interface import Arguments
from tuner.core.dtypes import DType
from tuner.core.problem import Matrix, Problem


class _Runs(NamedTuple):
    """Evenly spaced runs of bytes."""

    start: int
    length: int
    pitch: int
    number: int

    def touches(self, start: int, length: int) -> bool:
        first = max(0, (start - self.start - self.length) // self.pitch + 1)
        return first < self.number and self.start + first * self.pitch < start + length

    def meets(self, other: "_Runs") -> bool:
        if self.pitch == other.pitch:  # only the distance between two runs' indices matters
            back = other.number - 1
            longer = self._replace(start=self.start - back * self.pitch, number=self.number + back)
            return longer.touches(other.start, other.length)
        starts = (other.start + i * other.pitch for i in range(other.number))
        return any(self.touches(start, other.length) for start in starts)


def aliased_input(p: Problem, call: Arguments) -> str | None:
    """Which, in words. A residual may be the output itself."""
    scales = (call.scale_a, p.a_scale_bytes), (call.scale_b, p.b_scale_bytes), (call.scale_c, 0)
    inputs = (
        *_of_experts(p, call),
        ("an input", call.a, p.a, p.a_dtype),
        ("an input", call.b, p.b, p.dtype),
        ("the bias", call.bias, _vector(p.m), p.bias_dtype),
        ("the residual", call.residual * (call.residual != call.c), p.c, p.out_dtype),
        *(("a scale", x, _vector(size or 4), DType.UINT8) for x, size in scales if x),
        ("the zero points", call.zero_points, _vector(p.zero_point_bytes), DType.UINT8),
    )
    end = call.c + p.out_dtype.bytes_of(p.c.extent)
    for name, start, matrix, dtype in inputs:
        if start and start < end and call.c < start + dtype.bytes_of(matrix.extent):
            outputs = [*_items(call.c, p.c, p.out_dtype)]
            if any(x.meets(y) for x in _items(start, matrix, dtype) for y in outputs):
                return name
    return None


def _of_experts(p: Problem, call: Arguments) -> Iterator[tuple[str, int, Matrix, DType]]:
    first = call.a, call.bias, call.scale_a, call.zero_points
    second = call.down, call.down_bias, call.down_scales, call.down_zero_points
    for x, starts in zip(p.products, (first, second), strict=True) if p.experts else ():
        sizes = (
            x.a_dtype.bytes_of(x.a.elements),
            x.dtype.bytes_of(x.m),
            x.a_scale_bytes,
            x.zero_point_bytes,
        )
        for start, size in zip(starts, sizes, strict=True):
            yield "an expert's array", start, _vector(p.experts * size), DType.UINT8
    for start in (call.expert_ids, call.expert_weights) if p.experts else ():
        yield "the routing", start, _vector(p.n * p.top_k), DType.FP32


def _vector(length: int) -> Matrix:
    return Matrix(length, 1, length, 0, 1)


def _items(address: int, matrix: Matrix, dtype: DType) -> Iterator[_Runs]:
    length, pitch, stride = map(dtype.bytes_of, (matrix.rows, matrix.ld, matrix.stride))
    return (_Runs(address + i * stride, length, pitch, matrix.cols) for i in range(matrix.batch))
