"""The little that the runtime needs of CuPy arrays and PyTorch tensors."""

import math
import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Any, NamedTuple

from tuner.core.dtypes import DType, parse_dtype
from tuner.core.errors import InputError
from tuner.packing.packed import Packed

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
    """The rows of a layer's y."""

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


def glance(given: Iterable[Any]) -> tuple[tuple[Any, ...], list[int]]:
    """All that `layout_of` reads of these arrays, at a tenth of its cost, and their addresses.

    A packed weight has three addresses, and None has 0. Anything else raises `AttributeError`.
    """
    facts: list[Any] = []
    addresses: list[int] = []
    for x in given:
        if x is None:
            facts.append(None)
            addresses.append(0)
        elif hasattr(x, "data_ptr"):  # `is_tensor`, without a call
            facts += x.dtype, x.shape, x.stride(), x.get_device(), x.is_neg() or x.is_conj()
            addresses.append(x.data_ptr())
        elif isinstance(x, Packed):
            own, parts = glance((x.weight, x.scales, x.zero_points))
            facts += str(x.quantization), own
            addresses += parts
        else:
            facts += x.dtype, x.shape, x.strides, x.device.id
            addresses.append(x.data.ptr)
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


def new_output(x: Any, output: Output, spare_rows: int) -> Any:
    """Makes an output with x's leading sizes, on the current stream of x's library."""
    name, width, stride = output
    *leading, _ = x.shape
    if spare_rows:
        rows = math.prod(leading)
        whole = _empty_like(x, (rows + spare_rows, stride), name)
        y = whole[:rows].reshape(*leading, stride)
    else:
        y = _empty_like(x, (*leading, stride), name)
    return y if width == stride else y[..., :width]


def _empty_like(array: Any, shape: tuple[int, ...], name: str) -> Any:
    if not is_tensor(array):
        return import_module("cupy").empty(shape, getattr(import_module("ml_dtypes"), name, name))
    torch = sys.modules["torch"]
    # A keyword would take a microsecond, and so would sizes in a tuple.
    if (dtype := getattr(torch, name)) is array.dtype:
        return array.new_empty(*shape)
    return array.new_empty(*shape, dtype=dtype)
