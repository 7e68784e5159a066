"""Weights of signed bytes, with a scale for each output channel, in a checkpoint's own layout."""

from typing import Any

from tuner.core.dtypes import DType
from tuner.core.errors import InputError
from tuner.core.weight_format import WeightFormat
from tuner.packing import compressed
from tuner.packing.arrays import copied, described, library_of, row_major, type_of
from tuner.packing.int4 import words_for
from tuner.packing.packed import CheckpointForm, Packed
from tuner.packing.scales import in_fp32, is_by_row

_SOURCE = "compressed-tensors"


class Int8ByChannel(WeightFormat):
    dtype, header, device_type = DType.INT8, "formats/int8.cuh", "Int8<1, 0>"
    rounded_type = "Int8"


INT8_CHANNEL: WeightFormat = Int8ByChannel("int8_channel")


def pack(weight: Any, weight_scale: Any, weight_zero_point: Any = None) -> Packed:
    """One scale for the whole matrix is repeated for each channel."""
    if len(weight.shape) != 2 or 0 in weight.shape:
        raise InputError(f"weight must be int8 [out, in], not {described(weight)}")
    if weight_zero_point is not None and weight_zero_point.any():
        raise InputError("weight_zero_point is not all 0; asymmetric int8 cannot be packed")
    out = weight.shape[0]
    if not is_by_row(tuple(weight_scale.shape), out):
        wanted = f"[{out}, 1] or one number, not {list(weight_scale.shape)}"
        raise InputError(f"weight_scale must be {wanted}; int8 in groups cannot be packed")
    scales = in_fp32("weight_scale", weight_scale, (out, 1))
    return Packed(INT8_CHANNEL.word, row_major(weight), scales)


def _has_bytes(weight_packed: Any, weight_shape: Any = None, **_: Any) -> bool:
    """Only the count of inputs tells words of four bytes from words of eight nibbles."""
    if type_of(weight_packed) != "int32" or weight_shape is None or not weight_packed.shape:
        return False
    sizes = weight_shape.reshape(-1).tolist()
    return bool(sizes) and sizes[-1] > 8 and weight_packed.shape[-1] == words_for(sizes[-1], 8)


def _pack_words(
    weight_packed: Any, weight_scale: Any, weight_shape: Any, weight_zero_point: Any = None
) -> Packed:
    """`pack-quantized` adds 128 to each number, and puts the first in a word's lowest byte."""
    out, in_ = compressed.sizes_in(weight_shape)
    if tuple(weight_packed.shape[:-1]) != (out,):
        raise InputError(f"weight_packed must have {out} rows, not {described(weight_packed)}")
    if weight_zero_point is not None:
        raise InputError("it has a weight_zero_point; asymmetric int8 cannot be packed")
    library = library_of(weight_packed)
    numbers = row_major(copied(weight_packed).view(library.uint8)[:, :in_])
    numbers ^= 128
    return pack(numbers.view(library.int8), weight_scale)


FORMATS = [INT8_CHANNEL]
FORMS = [
    CheckpointForm(
        _SOURCE,
        pack,
        ("weight", "weight_scale"),
        ("weight_zero_point",),
        lambda weight, **_: type_of(weight) == "int8",
    ),
    CheckpointForm(
        _SOURCE, _pack_words, compressed.NEEDED, ("weight_shape", "weight_zero_point"), _has_bytes
    ),
]
