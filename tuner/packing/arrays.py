"""What PyTorch, CuPy and NumPy spell differently. None is imported unless the caller has it."""

import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tuner.core.errors import InputError

# Indexing a NumPy array may give a scalar, such as a lone scale.
_CLASSES = ("torch", "Tensor"), ("cupy", "ndarray"), ("numpy", "ndarray"), ("numpy", "generic")


def library_of(array: Any) -> Any:
    """Returns the module whose array this is, or None if it is no array."""
    for name, kind in _CLASSES:
        if name in sys.modules and isinstance(array, getattr(sys.modules[name], kind, ())):
            return sys.modules[name]
    return None


def type_of(array: Any) -> str:
    return str(getattr(array, "dtype", None)).rpartition(".")[2]


def described(array: Any) -> str:
    return f"{type_of(array)} {list(array.shape)}"


def check_together(arrays: Mapping[str, Any], anywhere: str = "") -> None:
    """Checks that they are of one library and device. Only the host reads the one `anywhere`."""
    first = next(iter(arrays))
    for name, x in arrays.items():
        if not library_of(x):
            raise InputError(f"{name} must be an array or a tensor, not {type(x).__name__}")
        if getattr(x, "is_meta", False):
            raise InputError(f"{name} is on the meta device, so it has no values")
        if _is_sparse_or_nested(x):
            raise InputError(f"{name} is sparse or nested, and must be a dense tensor")
        same = library_of(x) is library_of(arrays[first]) and x.device == arrays[first].device
        if not same and name != anywhere:
            raise InputError(f"{first} and {name} must be arrays of one library, on one device")


def _is_sparse_or_nested(array: Any) -> bool:
    library = library_of(array)
    if library.__name__ != "torch":
        return False
    return bool(array.layout != library.strided or array.is_nested)


def device_of(array: Any) -> AbstractContextManager[Any]:
    """CuPy works only on its current device."""
    return array.device if library_of(array).__name__ == "cupy" else nullcontext()


def empty(like: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    return (
        like.new_empty(shape, dtype=dtype)
        if hasattr(like, "new_empty")
        else library_of(like).empty(shape, dtype)
    )


def copied(array: Any) -> Any:
    """Returns a copy that is row-major and aligned, and has no gradient."""
    copy = empty(array, tuple(array.shape), array.dtype)
    copy[...] = array.detach() if hasattr(array, "detach") else array
    return copy


def row_major(array: Any) -> Any:
    """Returns it row-major and with no gradient, in the same memory if it can."""
    if hasattr(array, "detach"):
        return array.detach().contiguous()
    return array.astype(array.dtype, "C", copy=False)


def bits_of(array: Any) -> Any:
    """Returns a view as integers, since CuPy has little for bf16 and FP8."""
    return array.view(getattr(library_of(array), f"int{8 * array.dtype.itemsize}"))
