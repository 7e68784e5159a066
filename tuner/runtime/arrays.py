"""The little that the runtime needs of CuPy arrays and PyTorch tensors."""

import math
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple

from tuner.core.dtypes import DType, parse_dtype
from tuner.core.errors import InputError

ALIGNMENT = 16  # in bytes, of scales and of experts' operands
# As PyTorch, and NumPy with ml_dtypes, name them, where that differs.
_TYPE_NAMES = {
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "fp64": "float64",
    "fp8_e4m3": "float8_e4m3fn",
    "fp8_e5m2": "float8_e5m2",
    "fp8_e4m3_fnuz": "float8_e4m3fnuz",
    "fp8_e5m2_fnuz": "float8_e5m2fnuz",
}


class Layout(NamedTuple):
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements

    @property
    def is_contiguous(self) -> bool:
        pairs = enumerate(zip(self.shape, self.strides, strict=True))
        return all(
            size == 1 or stride == math.prod(self.shape[i + 1 :]) for i, (size, stride) in pairs
        )


Place = tuple[int, int, int]  # y's address, the stream, and the spare rows after y


class Output(NamedTuple):
    """The type, width and stride of the rows of a layer's y."""

    type_name: str
    width: int
    stride: int


def is_tensor(array: Any) -> bool:
    return hasattr(array, "data_ptr")


def address_of(array: Any) -> int:
    if array is None:
        return 0
    return int(array.data_ptr() if is_tensor(array) else array.data.ptr)


def type_name(array: Any) -> str:
    return str(getattr(array, "dtype", "")).rpartition(".")[2]


def gpu_of(array: Any) -> int | None:
    if is_tensor(array):
        return array.device.index if array.is_cuda else None
    return getattr(getattr(array, "device", None), "id", None)


def glance(given: Sequence[Any]) -> tuple[tuple[Any, ...], list[int]]:
    """Returns all that `layout_of` reads of arrays, at a tenth of its cost, and their addresses.

    None has the address 0. Anything else that is no array raises `AttributeError`.
    """
    facts: list[Any] = []
    addresses = [0] * len(given)
    for place, x in enumerate(given):
        if x is None:
            continue
        if hasattr(x, "data_ptr"):  # `is_tensor`, without a call
            is_lazy = ((dtype := x.dtype).is_complex and x.is_conj()) or x.is_neg()
            facts += place, dtype, x.shape, x.stride(), x.get_device(), is_lazy
            addresses[place] = x.data_ptr()
        else:
            facts += place, x.dtype, x.shape, x.strides, x.device.id
            addresses[place] = x.data.ptr
    return tuple(facts), addresses


def layout_of(name: str, array: Any, device: int, bytes_too: bool = False) -> Layout:
    if gpu_of(array) != device:
        raise InputError(f"{name} must be a CuPy array or a PyTorch tensor on GPU {device}")
    is_bytes = bytes_too and type_name(array) == DType.UINT8
    dtype = DType.UINT8 if is_bytes else parse_dtype(array.dtype)
    if is_tensor(array):
        if array.is_conj() or array.is_neg():
            advice = "call resolve_conj() and resolve_neg(), or pass its base with transpose C"
            raise InputError(f"{name} is a lazily conjugated or negated view; {advice}")
        return Layout(dtype, tuple(array.shape), array.stride())
    if any(stride % dtype.size for stride in array.strides):
        raise InputError(f"{name} has strides that are not whole elements; copy it first")
    return Layout(dtype, array.shape, tuple(stride // dtype.size for stride in array.strides))


def type_named(dtype: DType) -> str:
    return _TYPE_NAMES.get(dtype.storage, str(dtype.storage))


def new_output(output: Output, given: Any, spare_rows: int) -> Any:
    """Makes a call's output, with x's leading sizes, on the current stream of x's library."""
    (name, width, stride), x = output, given[1]
    shape = sizes = [*x.shape]
    shape[-1] = stride
    if spare_rows:
        sizes = [math.prod(shape) + spare_rows * stride]
    if hasattr(x, "data_ptr"):
        # A keyword would take a microsecond, and so would sizes in a tuple.
        dtype = getattr(sys.modules["torch"], name)
        y = x.new_empty(*sizes) if dtype is x.dtype else x.new_empty(*sizes, dtype=dtype)
        if spare_rows:  # Shrinking keeps the memory, and unlike a slice it gives no view.
            y.resize_(*shape)
    else:
        dtype = getattr(import_module("ml_dtypes"), name, name)
        y = import_module("cupy").empty(tuple(sizes), dtype)
        if spare_rows:
            y = y[: math.prod(shape)].reshape(*shape)
    return y if width == stride else y[..., :width]
