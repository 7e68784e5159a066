"""The formats of quantised weights: what their numbers are, and which of them share a scale."""

import math
from enum import StrEnum
from typing import Literal, NamedTuple, Self

from tuner.core.dtypes import DType

GroupSize = int | Literal["channel"]
# 4-bit numbers are stored in packs of this many, so a row is a whole number of them.
PACKED_RUN = 32


class Grid(NamedTuple):
    """One scale for so many rows of a matrix, and so many values of k. Scales lie by rows."""

    rows: int = 1
    depth: int = 0  # 0 for all of k

    def shape(self, rows: int, k: int) -> tuple[int, int]:
        return math.ceil(rows / self.rows), math.ceil(k / self.depth) if self.depth else 1

    def bytes_of(self, rows: int, k: int, dtype: DType = DType.FP32) -> int:
        return dtype.bytes_of(math.prod(self.shape(rows, k)))


class Quantization(StrEnum):
    """A weight is its stored number, less any zero point, times its scale. W is [out, in]."""

    NONE = "none"
    FP8_CHANNEL = "fp8_channel", DType.FP8_E4M3, Grid()
    FP8_BLOCK = "fp8_block", DType.FP8_E4M3, Grid(128, 128)
    INT4_G32 = "int4_g32", DType.INT4, Grid(1, 32)
    INT4_G64 = "int4_g64", DType.INT4, Grid(1, 64)
    INT4_G128 = "int4_g128", DType.INT4, Grid(1, 128)
    INT4_CHANNEL = "int4_channel", DType.INT4, Grid()
    INT4_G32_ZP = "int4_g32_zp", DType.INT4, Grid(1, 32), True
    INT4_G64_ZP = "int4_g64_zp", DType.INT4, Grid(1, 64), True
    INT4_G128_ZP = "int4_g128_zp", DType.INT4, Grid(1, 128), True
    INT4_CHANNEL_ZP = "int4_channel_zp", DType.INT4, Grid(), True
    MXFP4 = "mxfp4", DType.FP4_E2M1, Grid(1, 32)

    dtype: DType | None
    weight_grid: Grid
    zero_points: bool  # a byte for each scale. Without them, int4's is 8.

    def __new__(
        cls, name: str, dtype: DType | None = None, grid: Grid = Grid(), zero_points: bool = False
    ) -> Self:
        member = str.__new__(cls, name)
        member._value_, member.dtype = name, dtype
        member.weight_grid, member.zero_points = grid, zero_points
        return member

    @classmethod
    def of(cls, word: str, group_size: GroupSize = 128, zero_points: bool = False) -> Self:
        """From a config's keys. Only int4 reads the last two."""
        if word != "int4":
            return cls(word)
        return cls(f"int4_{'g' * (group_size != 'channel')}{group_size}{'_zp' * zero_points}")

    @property
    def word(self) -> str:
        """A config's `quantization`."""
        return "int4" if self.dtype is DType.INT4 else self.value

    @property
    def group_size(self) -> GroupSize | None:
        return (self.weight_grid.depth or "channel") if self.dtype is DType.INT4 else None

    @property
    def keys(self) -> dict[str, object]:
        """As a config would have it."""
        groups = {"group_size": self.group_size, "zero_points": self.zero_points}
        return {"quantization": self.word, **(groups if self.group_size else {})}

    @property
    def is_fp8(self) -> bool:
        return self.dtype is DType.FP8_E4M3

    @property
    def is_4bit(self) -> bool:
        return self.dtype in (DType.INT4, DType.FP4_E2M1)

    def scale_dtype(self, x: DType) -> DType:
        """MXFP4's scale is an exponent alone."""
        if self.dtype is DType.INT4:
            return x
        return DType.UINT8 if self is Quantization.MXFP4 else DType.FP32

    @property
    def token_grid(self) -> Grid:
        """That of an x in FP8."""
        return Grid(1, self.weight_grid.depth)

    @property
    def token_multiple(self) -> int:
        """cuBLASLt takes tokens only in fours where scales are by block."""
        return 4 if self is Quantization.FP8_BLOCK else 1


WORDS = tuple(dict.fromkeys(x.word for x in Quantization))
GROUP_SIZES = tuple(dict.fromkeys(x.group_size for x in Quantization if x.group_size))
