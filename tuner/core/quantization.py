"""The formats of quantised weights: what their numbers are, and which of them share a scale."""

import math
from enum import StrEnum
from typing import NamedTuple, Self

from tuner.core.dtypes import DType


class Grid(NamedTuple):
    """One fp32 scale for so many rows of a matrix, and so many values of k. Scales lie by rows."""

    rows: int = 1
    depth: int = 0  # 0 for all of k

    def shape(self, rows: int, k: int) -> tuple[int, int]:
        return math.ceil(rows / self.rows), math.ceil(k / self.depth) if self.depth else 1

    def bytes_of(self, rows: int, k: int) -> int:
        return DType.FP32.bytes_of(math.prod(self.shape(rows, k)))


class Quantization(StrEnum):
    """A weight is its stored number times its scale. W is [out, in], as checkpoints have it."""

    NONE = "none"
    FP8_CHANNEL = "fp8_channel", DType.FP8_E4M3, Grid()
    FP8_BLOCK = "fp8_block", DType.FP8_E4M3, Grid(128, 128)

    dtype: DType | None
    weight_grid: Grid

    def __new__(cls, word: str, dtype: DType | None = None, grid: Grid = Grid()) -> Self:
        member = str.__new__(cls, word)
        member._value_, member.dtype, member.weight_grid = word, dtype, grid
        return member

    @property
    def token_grid(self) -> Grid:
        """That of an x in FP8."""
        return Grid(1, self.weight_grid.depth)

    @property
    def token_multiple(self) -> int:
        """cuBLASLt takes tokens only in fours where scales are by block."""
        return 4 if self is Quantization.FP8_BLOCK else 1
