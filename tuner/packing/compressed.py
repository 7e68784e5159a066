"""The int4 layout of compressed-tensors, `pack-quantized`, to ours and back."""

from typing import Any

from tuner.core.errors import InputError
from tuner.packing import int4, nibbles
from tuner.packing.arrays import copied, described, empty, library_of, type_of
from tuner.packing.packed import Packed

NEEDED = "weight_packed", "weight_scale"
OPTIONAL = "weight_shape", "weight_zero_point", "weight_g_idx"


def pack(
    weight_packed: Any,
    weight_scale: Any,
    weight_shape: Any = None,
    weight_zero_point: Any = None,
    weight_g_idx: Any = None,
) -> Packed:
    out, in_ = sizes_in(weight_shape)
    _, words = int4.matrix_shape("weight_packed", weight_packed, "out, in / 8")
    int4.check_bits("weight_packed", words, in_)
    int4.check_words("weight_packed", weight_packed, (out, int4.words_for(in_)), "out, in / 8")
    rows, groups = int4.matrix_shape("weight_scale", weight_scale, "out, groups")
    if rows != out:
        reason = f"weight_scale must have a row for each of {out} outputs, not {rows}"
        raise InputError(f"{reason}; scales by block cannot be packed")
    int4.check_groups(in_, groups, "weight_g_idx", weight_g_idx)
    scales, zero_points = int4.own_scales("weight_scale", weight_scale), None
    if weight_zero_point is not None:
        shape = int4.words_for(out), groups
        int4.check_words("weight_zero_point", weight_zero_point, shape, "out / 8, groups")
        zero_points = our_zero_points(weight_zero_point, out)
    return Packed("int4", our_weight(weight_packed, in_), scales, zero_points)


def our_weight(weight_packed: Any, in_: int) -> Any:
    out = weight_packed.shape[0]
    return nibbles.pack_rows(weight_packed, out, in_, lambda x: nibbles.split(weight_packed[x]))


def our_zero_points(weight_zero_point: Any, out: int) -> Any:
    return copied(nibbles.split(weight_zero_point.T).T[:out])


def stored_weight(weight: Any, dtype: Any) -> Any:
    return nibbles.unpack_rows(weight).view(dtype)


def stored_zero_points(zero_points: Any) -> Any:
    out, groups = zero_points.shape
    padded = empty(zero_points, (groups, out + -out % nibbles.IN_A_WORD), zero_points.dtype)
    padded[:, :out], padded[:, out:] = zero_points.T, 0
    return copied(copied(nibbles.joined(padded)).view(library_of(padded).int32).T)


def sizes_in(weight_shape: Any) -> tuple[int, int]:
    if weight_shape is None:
        raise InputError("an int32 weight_packed needs weight_shape, which alone tells its bits")
    if tuple(weight_shape.shape) != (2,) or "int" not in type_of(weight_shape):
        reason = f"weight_shape must be two integers, out and in, not {described(weight_shape)}"
        raise InputError(reason)
    out, in_ = weight_shape.tolist()
    return out, in_
