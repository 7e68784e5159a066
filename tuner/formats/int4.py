"""Weights of 4-bit integers, in groups with a 16-bit scale and a zero point, by default 8."""

from typing import Any, Self

from tuner.core.dtypes import DType
from tuner.core.weight_format import Grid, GroupSize, WeightFormat
from tuner.packing import awq, compressed, gptq, nibbles
from tuner.packing.int4 import GROUP_SIZES, MIDDLE
from tuner.packing.packed import CheckpointForm


class Int4(WeightFormat):
    dtype, scales_weights, header = DType.INT4, True, "formats/int4.cuh"
    word = "int4"

    @classmethod
    def of(cls, group_size: GroupSize, zero_points: bool) -> Self:
        depth = 0 if group_size == "channel" else group_size
        name = f"int4_g{depth}" if depth else "int4_channel"
        made = cls(f"{name}_zp" if zero_points else name)
        made.group_size, made.zero_points = group_size, zero_points
        made.weight_grid, made.k_multiple = Grid(1, depth), depth or nibbles.PACKED_RUN
        made.device_type = f"Int4<{depth}, {str(zero_points).lower()}>"
        return made

    @property
    def keys(self) -> dict[str, object]:
        return super().keys | {"group_size": self.group_size, "zero_points": self.zero_points}

    def scale_dtype(self, x: DType) -> DType:
        return x

    def dequantise(self, weight: Any, scales: Any, zero_points: Any = None) -> Any:
        numbers = nibbles.in_groups(weight, scales).float()
        zero = MIDDLE if zero_points is None else zero_points[..., None]
        return ((numbers - zero) * scales.float()[..., None]).flatten(1)


FORMATS = [Int4.of(size, zero_points) for zero_points in (False, True) for size in GROUP_SIZES]

_QWEIGHT = "qweight", "scales", "qzeros"
FORMS = [
    CheckpointForm("compressed-tensors", compressed.pack, compressed.NEEDED, compressed.OPTIONAL),
    CheckpointForm("awq", awq.pack, _QWEIGHT),
    CheckpointForm("gptq", gptq.pack_v1, _QWEIGHT, ("g_idx",)),
    CheckpointForm("gptq_v2", gptq.pack_v2, _QWEIGHT, ("g_idx",)),
]
