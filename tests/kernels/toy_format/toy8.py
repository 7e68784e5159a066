"""A toy format: int8 numbers in a checkpoint's own layout, with a scale for each channel."""

from tuner.core.dtypes import DType
from tuner.core.weight_format import WeightFormat
from tuner.packing.arrays import copied, row_major
from tuner.packing.packed import CheckpointForm, Packed


class Toy8(WeightFormat):
    dtype, header, device_type = DType.INT8, "formats/toy8.cuh", "Toy8"


def pack(weight, weight_scale):
    return Packed("toy8", row_major(weight), copied(weight_scale))


FORMATS = [Toy8("toy8")]
FORMS = [CheckpointForm("toy", pack, ("weight", "weight_scale"))]
