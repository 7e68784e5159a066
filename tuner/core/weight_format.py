"""What the rest of the package may know about a format of weights. `tuner.formats` has each."""

import math
from typing import Any, Literal, NamedTuple

from tuner.core.dtypes import DType

GroupSize = int | Literal["channel"]


class Grid(NamedTuple):
    """One scale for so many rows of a matrix, and so many values of k. Scales lie by rows."""

    rows: int = 1
    depth: int = 0  # 0 for all of k
    tail: int = 0  # more elements after a row's scales, which hold one in fp32 for the whole row

    def shape(self, rows: int, k: int) -> tuple[int, int]:
        along = math.ceil(k / self.depth) if self.depth else 1
        return math.ceil(rows / self.rows), along + self.tail

    def bytes_of(self, rows: int, k: int, dtype: DType = DType.FP32) -> int:
        return dtype.bytes_of(math.prod(self.shape(rows, k)))


class WeightFormat(str):
    """A format is the name that results store, with its facts. Compare two with `==`.

    W is [out, in]. A weight is its stored number, less any zero point, times its scale.
    """

    dtype: DType | None = None  # of the stored numbers
    weight_grid = Grid()
    zero_points = False  # whether each scale has one, in a byte
    group_size: GroupSize | None = None  # for a format whose config has that key
    # Kernels either scale the weights as they decode them, or multiply the bare numbers and scale
    # the sums.
    scales_weights = False
    k_multiple = 1
    token_multiple = 1  # of the token counts that the library's own product takes
    header = ""  # in `templates/kernels`, where `device_type` is defined
    device_type = "Dense"
    scales_at_once = 1  # that a kernel loads as one word
    rounded_type = ""  # the template for an x in its own type, if tensor cores multiply those
    # How transformers' classes for it begin, if it widens such experts to 16 bits as it loads them.
    widened_as = ""

    @property
    def word(self) -> str:
        """The value of a config's `quantization`."""
        return str(self)

    @property
    def keys(self) -> dict[str, object]:
        """The keys by which a config chooses this format."""
        return {"quantization": self.word}

    @property
    def scales_sums(self) -> bool:
        return self.dtype is not None and not self.scales_weights

    @property
    def has_row_scale(self) -> bool:
        """Whether a row has a scale in fp32, besides those of its groups."""
        return bool(self.weight_grid.tail)

    @property
    def is_fp8(self) -> bool:
        return self.dtype is DType.FP8_E4M3

    def may_round(self, x: DType) -> bool:
        """Says whether a plan could round an x of that type to the weights' own."""
        return bool(self.rounded_type) and x.is_half

    @property
    def token_grid(self) -> Grid:
        """The grid of the scales of an x in the weights' type."""
        return Grid(1, self.weight_grid.depth)

    def scale_dtype(self, x: DType) -> DType:
        """Returns the scales' type beside an x of that type."""
        return DType.FP32

    def stored_as(self, out: int, in_: int) -> tuple[DType, tuple[int, int]]:
        """Returns the type and shape of the array that holds a matrix's numbers."""
        assert self.dtype
        element = self.dtype if self.dtype.bits >= 8 else DType.UINT8
        return element, (out, in_ * self.dtype.bits // element.bits)

    def dequantise(self, weight: Any, scales: Any, zero_points: Any = None) -> Any:
        """Returns the weights in fp32, from one packed matrix's PyTorch tensors."""
        (rows, depth, _), (out, in_) = self.weight_grid, weight.shape
        scales = scales.float().reshape(self.weight_grid.shape(out, in_))
        each = scales.repeat_interleave(rows, 0).repeat_interleave(depth or 1, 1)
        return weight.float() * each[:out, :in_]

    def requantise(self, matrix: Any) -> tuple[Any, Any] | None:
        """Returns the packed weight and scales of a widened matrix, if they hold it exactly."""
        return None


UNQUANTISED = WeightFormat("none")
