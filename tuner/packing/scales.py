"""Scales that multiply a product's sums, which the kernels read in fp32."""

from typing import Any

from tuner.core.errors import InputError
from tuner.packing.arrays import empty, library_of, type_of

# The last is an exponent alone, which is what `scale_fmt: ue8m0` stores.
_TYPES = "float32", "bfloat16", "float16", "float64", "float8_e8m0fnu"


def is_by_row(shape: tuple[int, ...], rows: int) -> bool:
    """Says whether scales of that shape are one for each row, or one for all."""
    return shape in ((rows, 1), (rows,), (1, 1), (1,), ())


def in_fp32(name: str, scales: Any, shape: tuple[int, int]) -> Any:
    """Returns a new array of that shape. A lone scale is repeated."""
    if (kind := type_of(scales)) not in _TYPES:
        raise InputError(f"{name} must be one of {', '.join(_TYPES)}, not {kind}")
    wide = scales.detach().float() if hasattr(scales, "detach") else scales.astype("float32")
    own = empty(wide, shape, library_of(wide).float32)
    own[...] = wide.reshape(-1, shape[1])
    if not (abs(own) < float("inf")).all():
        raise InputError(f"{name} holds a NaN or an infinity")
    return own
