"""Checks the weight and the scales of a call to a quantised layer."""

import math
from typing import Any

from tuner.core.dtypes import DType
from tuner.core.errors import InputError
from tuner.core.quantization import Quantization
from tuner.packing.packed import Packed
from tuner.runtime import arrays


def unpacked(name: str, quantization: Quantization, weight: Any) -> tuple[Any, Any]:
    """The weight's array, and its scales or None."""
    given = weight.quantization if isinstance(weight, Packed) else Quantization.NONE
    if given == quantization:
        return (weight.weight, weight.scales) if isinstance(weight, Packed) else (weight, None)
    if given is Quantization.NONE:
        raise InputError(f"{name} is {quantization}, so its weight must come from `tuner.pack`")
    raise InputError(f"{name} has `quantization: {quantization}`, but this weight is {given}")


def check_scales(layer: str, name: str, scales: Any, shape: tuple[int, ...], device: int) -> None:
    """A last size of 1 may be left out."""
    wanted = f"{layer} needs {name} to be contiguous fp32 {shape}"
    if scales is None:
        raise InputError(wanted)
    layout = arrays.layout_of(name, scales, device)
    if layout.dtype is not DType.FP32 or shape not in (layout.shape, (*layout.shape, 1)):
        raise InputError(f"{wanted}, not {layout.dtype} {layout.shape}")
    if math.prod(shape) and not layout.is_contiguous:
        raise InputError(f"{wanted}, but its strides are {layout.strides}")
    if arrays.address_of(scales) % 16:
        raise InputError(f"{name} is not aligned to 16 bytes; give it an array of its own")
