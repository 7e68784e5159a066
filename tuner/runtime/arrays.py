"""The little that the runtime needs of CuPy arrays and PyTorch tensors."""

import math
from contextlib import nullcontext
from importlib import import_module
from typing import Any, NamedTuple

from tuner.core.dtypes import DType, parse_dtype
from tuner.core.errors import InputError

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


def is_tensor(array: Any) -> bool:
    return hasattr(array, "data_ptr")


def address_of(array: Any) -> int:
    if array is None:
        return 0
    return int(array.data_ptr() if is_tensor(array) else array.data.ptr)


def type_name(array: Any) -> str:
    return str(getattr(array, "dtype", "")).rpartition(".")[2]


def layout_of(name: str, array: Any, device: int, bytes_too: bool = False) -> Layout:
    if is_tensor(array):
        index = array.device.index if array.is_cuda else None
    else:
        index = getattr(getattr(array, "device", None), "id", None)
    if index != device:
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


def stream_of(stream: Any, array: Any) -> int:
    """A stream's handle. By default, that of the current stream in the array's own library."""
    if stream is None:
        if is_tensor(array):
            stream = import_module("torch").cuda.current_stream(array.device)
        else:
            stream = import_module("cupy").cuda.get_current_stream()
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int) or not 0 <= handle < 2**63:
        raise InputError(f"stream must be a CuPy or PyTorch stream, or a handle, not {stream!r}")
    return handle


def empty_like(
    array: Any, shape: tuple[int, ...], dtype: DType, stream: Any, spare_rows: int = 0
) -> Any:
    """Both libraries pool memory by stream, so the array is made on the one that will write it."""
    if spare_rows:
        rows = math.prod(shape[:-1])
        whole = empty_like(array, (rows + spare_rows, shape[-1]), dtype, stream)
        return whole[:rows].reshape(shape)
    name = _TYPE_NAMES.get(dtype.storage, str(dtype.storage))
    if is_tensor(array):
        torch = import_module("torch")
        with torch.cuda.stream(stream if hasattr(stream, "cuda_stream") else None):
            return array.new_empty(shape, dtype=getattr(torch, name))
    with stream if hasattr(stream, "ptr") else nullcontext():
        numpy_type = getattr(import_module("ml_dtypes"), name, name)
        return import_module("cupy").empty(shape, numpy_type)
