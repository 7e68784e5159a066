"""Inputs on which the order of a sum shows in nearly every output.

On random data another order changes only two or three outputs in a thousand. Here a token repeats
every 32 values, and a row of weights has runs of 32 that are positive, and then the same negated:

    x    | x     x     x     x     x     x   |
    row  | +a    +b    +c    -b    -c    -a  |

So a sum grows large and comes back, and little is left but its roundings.
"""

import random
import struct
from collections.abc import Callable
from typing import NamedTuple

from tuner.core.dtypes import DType
from tuner.core.problem import Problem

RUN = 32  # values of k. There are as many kinds of row, so that a gate's output repeats too.
_KINDS_OF_RUN = 4  # in a row


class _Codes(NamedTuple):
    positive: range
    negated: Callable[[int], int]
    scale: float = 1  # that brings them to about 1/4
    zero: int = 0


_CODES = {
    DType.BF16: _Codes(range(0x3E00, 0x3F00), lambda x: x | 0x8000),
    DType.FP16: _Codes(range(0x3000, 0x3800), lambda x: x | 0x8000),
    DType.FP8_E4M3: _Codes(range(0x30, 0x40), lambda x: x | 0x80, 0.237),
    DType.INT8: _Codes(range(32, 128), lambda x: 256 - x, 0.00293),
    DType.INT4: _Codes(range(9, 16), lambda x: 16 - x, 0.0579, zero=8),
    DType.FP4_E2M1: _Codes(range(1, 8), lambda x: x | 8, 0.0579),
}
ZERO_POINT = _CODES[DType.INT4].zero
_EXPONENT_SCALE, _E4M3_SCALE = 123, 0x3B  # 1/16, and 1.375


def rows(p: Problem, has_signal: bool) -> list[bytes]:
    """With `has_signal`, the first value of each run is not cancelled. A token's is small there."""
    rng, codes, bits = random.Random(0), _CODES[p.a_dtype], p.a_dtype.bits
    pairs, size = p.k // (2 * RUN), p.a_dtype.bytes_of(p.k)

    def packed(values: list[int]) -> bytes:
        return sum(x << bits * i for i, x in enumerate(values)).to_bytes(RUN * bits // 8, "little")

    def row() -> bytes:
        runs = [rng.choices(codes.positive, k=RUN) for _ in range(_KINDS_OF_RUN)]
        kept = int(has_signal)
        plus = [*map(packed, runs)]
        minus = [packed([*x[:kept], *map(codes.negated, x[kept:])]) for x in runs]
        chosen = rng.choices(range(_KINDS_OF_RUN), k=pairs)
        both = [*(plus[x] for x in chosen), *(minus[x] for x in rng.sample(chosen, pairs))]
        # A k too short for a pair has nothing to cancel.
        rest = [packed([codes.zero] * RUN)] * 2 if pairs else plus
        return b"".join([*both, *rest])[:size]

    return [row() for _ in range(RUN)]


def scales(p: Problem) -> bytes:
    """Returns a row's scales, which are all alike."""
    own, scale = p.quantization, _CODES[p.a_dtype].scale
    _, count = own.weight_grid.shape(1, p.k)
    if tail := own.weight_grid.tail:
        return bytes([_E4M3_SCALE] * (count - tail)) + _bytes_of(DType.FP32, scale)
    dtype = own.scale_dtype(p.dtype)
    return (bytes([_EXPONENT_SCALE]) if dtype is DType.UINT8 else _bytes_of(dtype, scale)) * count


def token(p: Problem, index: int) -> bytes:
    """Returns a row of x. Its values span 14 bits, so that sums do not fit in fp32's 24."""
    rng = random.Random(index)
    if p.dtype.is_fp8:
        run = bytes([1, *rng.choices(range(0x08, 0x78), k=RUN - 1)])
    else:
        values = [8 / p.k, *(2 ** rng.uniform(-6, 8) for _ in range(RUN - 1))]
        run = b"".join(_bytes_of(p.dtype, x) for x in values)
    return (run * -(-p.ldb // RUN))[: p.dtype.bytes_of(p.ldb)]


def token_scale() -> bytes:
    return _bytes_of(DType.FP32, 0.731)


def _bytes_of(dtype: DType, value: float) -> bytes:
    return struct.pack("<e" if dtype is DType.FP16 else "<f", value)[-dtype.size :]
