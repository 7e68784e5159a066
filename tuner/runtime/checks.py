"""Checks the scalars, biases, scales and packed weights of a call."""

import math
from typing import Any

from tuner.core.dtypes import SPELLINGS, DType
from tuner.core.epilogue import Epilogue
from tuner.core.errors import InputError
from tuner.core.problem import Problem
from tuner.core.weight_format import WeightFormat
from tuner.packing.packed import Packed
from tuner.runtime import arrays
from tuner.runtime.arrays import Layout

Weights = tuple[Any, Any, Any]  # a weight, and its scales and zero points or else None


def parse_epilogue(value: object) -> Epilogue:
    """Refuses those that the library cannot fuse, which only a layer may have."""
    known = [x for x in Epilogue if not (x.is_gated or x.needs_experts)]
    if not isinstance(value, str) or value not in known:
        raise InputError(f"epilogue must be one of {', '.join(known)}, not {value!r}")
    return Epilogue(str(value))


def parse_scalar(name: str, value: Any) -> complex:
    try:
        return complex(value)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be a number, not {value!r}") from None


def require_presence(owner: str, name: str, wanted: bool, array: Any) -> None:
    if wanted != (array is not None):
        raise InputError(f"{owner} needs a {name}" if wanted else f"{owner} takes no {name}")


def check_extras(
    p: Problem, alpha: complex, beta: complex, bias: Any, scales: tuple[Any, ...], device: int
) -> None:
    """Checks scalars, a bias, and one scale each for the caller's two inputs and output."""
    if not p.dtype.is_complex and (alpha.imag or beta.imag):
        raise InputError("alpha or beta is complex, but the matrices are real")
    if p.out_dtype is DType.INT32 and (alpha != 1 or beta not in (0, 1)):
        raise InputError("an int32 output takes alpha 1 and beta 0 or 1")
    if bias is not None:
        got = arrays.layout_of("bias", bias, device)
        packed = p.m == 1 or got.strides[:1] == (1,)
        if got.dtype is not p.bias_dtype or got.shape not in ((p.m,), (p.m, 1)) or not packed:
            wanted = f"{p.m} contiguous numbers of {p.bias_dtype}"
            raise InputError(f"bias must be {wanted}, not {got.dtype} {got.shape}")
    for scale, dtype in zip(scales, (p.dtype, p.dtype, p.out_dtype), strict=True):
        if scale is not None:
            if not dtype.is_fp8:
                raise InputError(f"only an FP8 matrix takes a scale, and this one is {dtype}")
            got = arrays.layout_of("a scale", scale, device)
            if got.dtype is not DType.FP32 or math.prod(got.shape) != 1:
                raise InputError(f"a scale is one fp32 number, not {got.dtype} {got.shape}")
            check_alignment("a scale", arrays.address_of(scale))


def unpacked(layer: str, word: str, weight: Any) -> Weights:
    """Returns a weight's arrays, if it has the format that the layer's config calls `word`."""
    if not isinstance(weight, Packed):
        if word != "none":  # Dynamo in PyTorch 2.11 finds no word equal to a `WeightFormat`.
            raise InputError(f"{layer} is {word}, so its weight must come from `tuner.pack`")
        return weight, None, None
    if (given := weight.quantization) != word:
        raise InputError(f"{layer} has `quantization: {word}`, but this weight is {given}")
    return weight.weight, weight.scales, weight.zero_points


def check_packed(layer: str, p: Problem, weights: Weights, device: int, *experts: int) -> None:
    """Checks the arrays of a quantised product, which may be a stack of so many experts."""
    format_, (weight, scales, zero_points) = p.quantization, weights
    element, stored = format_.stored_as(p.m, p.k)
    check_array(layer, "its weight", weight, element, (*experts, *stored), device)
    grid, name = (*experts, *format_.weight_grid.shape(p.m, p.k)), "the weight's scales"
    group = f", for `group_size: {format_.group_size}`," if format_.group_size else ""
    check_array(layer, name + group, scales, format_.scale_dtype(p.dtype), grid, device)
    check_alignment(name, arrays.address_of(scales))
    if format_.zero_points != (zero_points is not None):
        has = "has none" if format_.zero_points else "has some"
        key = f"`zero_points: {str(format_.zero_points).lower()}`"
        raise InputError(f"{layer} has {key}, but this weight {has}")
    if format_.zero_points:
        check_array(layer, "the weight's zero points", zero_points, DType.UINT8, grid, device)


def check_x_scales(layer: str, format_: WeightFormat, x: Layout, scales: Any, device: int) -> None:
    if format_.is_fp8 and x.dtype.is_fp8:
        _, each = format_.token_grid.shape(1, x.shape[-1])
        check_array(layer, "x_scales", scales, DType.FP32, (*x.shape[:-1], each), device)
        check_alignment("x_scales", arrays.address_of(scales))
    elif scales is not None:
        raise InputError(f"{layer} takes no x_scales: they are for a quantised layer's x in FP8")


def check_array(
    layer: str, name: str, array: Any, dtype: DType, shape: tuple[int, ...], device: int
) -> None:
    """Requires a contiguous array of that type and shape. A last size of 1 may be left out."""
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


def check_alignment(name: str, address: int) -> None:
    if address % arrays.ALIGNMENT:
        raise InputError(f"{name} is not aligned to 16 bytes; give it an array of its own")
