"""Whether a call's output shares bytes with an input. `aliasing.hpp` is the same in C++.

It is exact, since views that interleave, as two halves of each row do, are in common use.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import compress
from operator import attrgetter
from typing import NamedTuple

from tuner.backends.interface import Arguments
from tuner.core.dtypes import DType
from tuner.core.operands import OPERANDS, Role
from tuner.core.problem import Matrix, Problem

_INPUTS = {name: x for name, x in OPERANDS.items() if x.role is not Role.OUTPUT}
_ADDRESSES = attrgetter(*_INPUTS)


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
    """Returns words for an input that the output overlaps. A residual may be the output itself."""
    inputs, output_size = _inputs(p)
    for name, dtype, matrix, size in compress(inputs, _ADDRESSES(call)):  # those that are given
        start = getattr(call, name)
        is_near = start < call.c + output_size and call.c < start + size
        if is_near and (name, start) != ("residual", call.c):
            outputs = [*_items(call.c, p.c, p.out_dtype)]
            if any(x.meets(y) for x in _items(start, matrix, dtype) for y in outputs):
                operand = OPERANDS[name]
                return "an expert's array" if operand.is_stack(p) else operand.role.value
    return None


@lru_cache(4096)
def _inputs(p: Problem) -> tuple[list[tuple[str, DType, Matrix, int]], int]:
    """Returns each input with its bytes from the first to the last, and then the output's bytes."""
    arrays = ((name, *x.array(p)) for name, x in _INPUTS.items())
    inputs = [(name, dtype, x, dtype.bytes_of(x.extent)) for name, dtype, x in arrays]
    return inputs, p.out_dtype.bytes_of(p.c.extent)


def _items(address: int, matrix: Matrix, dtype: DType) -> Iterator[_Runs]:
    length, pitch, stride = map(dtype.bytes_of, (matrix.rows, matrix.ld or 1, matrix.stride))
    return (_Runs(address + i * stride, length, pitch, matrix.cols) for i in range(matrix.batch))
