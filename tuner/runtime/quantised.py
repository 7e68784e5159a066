"""Checks the weight, scales and zero points of a call to a quantised layer."""

import math
from typing import Any

from tuner.core.dtypes import SPELLINGS, DType
from tuner.core.errors import InputError
from tuner.core.weight_format import UNQUANTISED, WeightFormat
from tuner.packing.packed import Packed
from tuner.runtime import arrays
from tuner.runtime.arrays import Layout


def check_format(layer: str, format_: WeightFormat, weight: Any) -> None:
    given = weight.quantization if isinstance(weight, Packed) else UNQUANTISED
    if not isinstance(weight, Packed) and format_ != given:
        raise InputError(f"{layer} is {format_.word}, so its weight must come from `tuner.pack`")
    if given != format_.word:
        raise InputError(f"{layer} has `quantization: {format_.word}`, but this weight is {given}")


def packed_layout(
    layer: str, format_: WeightFormat, packed: Packed, x: DType, shape: tuple[int, ...], device: int
) -> Layout:
    """Of one matrix, in numbers and not in bytes. `shape` is [out, in] or [experts, out, in]."""
    assert format_.dtype
    *experts, out, in_ = shape
    element, stored = format_.stored_as(out, in_)
    check_array(layer, "its weight", packed.weight, element, (*experts, *stored), device)
    grid, name = (*experts, *format_.weight_grid.shape(out, in_)), "the weight's scales"
    group = f", for `group_size: {format_.group_size}`," * bool(format_.group_size)
    check_array(layer, name + group, packed.scales, format_.scale_dtype(x), grid, device)
    _check_alignment(name, packed.scales)
    if format_.zero_points != (packed.zero_points is not None):
        has = "has none" if format_.zero_points else "has some"
        key = f"`zero_points: {str(format_.zero_points).lower()}`"
        raise InputError(f"{layer} has {key}, but this weight {has}")
    if format_.zero_points:
        check_array(
            layer, "the weight's zero points", packed.zero_points, DType.UINT8, grid, device
        )
    return Layout(format_.dtype, (out, in_), (in_, 1))


def check_x_scales(layer: str, format_: WeightFormat, x: Layout, scales: Any, device: int) -> None:
    if format_.is_fp8 and x.dtype.is_fp8:
        _, each = format_.token_grid.shape(1, x.shape[-1])
        check_array(layer, "x_scales", scales, DType.FP32, (*x.shape[:-1], each), device)
        _check_alignment("x_scales", scales)
    elif scales is not None:
        raise InputError(f"{layer} takes no x_scales: they are for a quantised layer's x in FP8")


def check_array(
    layer: str, name: str, array: Any, dtype: DType, shape: tuple[int, ...], device: int
) -> None:
    """A last size of 1 may be left out."""
    wanted = f"{layer} needs {name} to be contiguous {dtype} {shape}"
    if array is None:
        raise InputError(wanted)
    if (kind := arrays.type_name(array)) and kind not in (*SPELLINGS, DType.UINT8):
        raise InputError(f"{wanted}, not {kind}")
    layout = arrays.layout_of(name, array, device, bytes_too=True)
    if layout.dtype is not dtype or shape not in (layout.shape, (*layout.shape, 1)):
        raise InputError(f"{wanted}, not {layout.dtype} {layout.shape}")
    if math.prod(shape) and not layout.is_contiguous:
        raise InputError(f"{wanted}, but its strides are {layout.strides}")


def _check_alignment(name: str, scales: Any) -> None:
    if arrays.address_of(scales) % arrays.ALIGNMENT:
        raise InputError(f"{name} is not aligned to 16 bytes; give it an array of its own")
