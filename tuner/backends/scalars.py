"""alpha and beta, as every library reads them."""

import ctypes
from functools import lru_cache
from typing import Any

from tuner.core.dtypes import DType


@lru_cache(256)
def scalar(value: complex, accumulator: DType) -> Any:
    """Returns alpha or beta as a library reads it, which nothing may then write to."""
    if accumulator is DType.INT32:
        return (ctypes.c_int32 * 1)(int(value.real))
    part = ctypes.c_double if accumulator.precision > DType.FP32.precision else ctypes.c_float
    # Adding zero turns -0 into 0. The cache takes them for one value, and cuBLAS does not: with a
    # complex128 beta of -0 it reads C, and so keeps any NaN that was there.
    return (part * 2)(value.real + 0.0, value.imag + 0.0)
