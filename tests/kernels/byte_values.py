"""Checks of 8-bit layers on numbers that no probe has. Each takes a backend, emulated or real."""

from itertools import product

import numpy as np
from ml_dtypes import float8_e4m3fn

from tests.kernels.outputs import outputs
from tests.standins.arithmetic import TYPES
from tuner.core.dtypes import DType
from tuner.core.problem import Problem
from tuner.formats.fp8 import FP8_BLOCK, FP8_CHANNEL
from tuner.formats.int8 import INT8_CHANNEL

TOKENS, SIZE = 16, 16


def _outputs(backend, quantization, dtype, weight, x):
    """Where every scale is 1."""
    formats = {"quantization": quantization, "quantize_inputs": dtype.is_half}
    p = Problem.of(SIZE, TOKENS, SIZE, "T", dtype=dtype, out_dtype=DType.FP32, **formats)
    ones = np.ones(SIZE, np.float32)
    scales = {"scale_a": ones, "scale_b": ones if dtype.is_fp8 else None}
    return outputs(backend, p, a=weight, b=x.astype(TYPES[dtype]), **scales)


def every_weight_is_read_exactly(backend):
    codes = np.arange(256, dtype=np.uint8)
    weight = np.where(codes % 128 == 127, 0, codes).astype(np.uint8).view(float8_e4m3fn)
    for dtype in (DType.BF16, DType.FP16):
        # 448 rounds with a scale of exactly 1.
        for name, y in _outputs(backend, FP8_BLOCK, dtype, weight, 448 * np.eye(SIZE)):
            assert np.array_equal(y.T.ravel(), 448 * weight.astype(np.float32)), (dtype, name)


def every_integer_is_read_exactly(backend):
    weight = np.arange(-128, 128, dtype=np.int8)
    for dtype in (DType.BF16, DType.FP16):
        for name, y in _outputs(backend, INT8_CHANNEL, dtype, weight, -127 * np.eye(SIZE)):
            assert np.array_equal(y.T.ravel(), -127.0 * weight), (dtype, name)


def a_token_spoils_no_other(backend):
    rng = np.random.default_rng(0)
    numbers = rng.integers(1, 9, (SIZE, SIZE))
    x = rng.integers(-7, 8, (TOKENS, SIZE)).astype(np.float32)
    x[4, 5], x[9, 2], x[10, 15] = np.nan, np.inf, -np.inf
    spoilt = np.isin(range(TOKENS), (4, 9, 10))
    in_fp8 = product((FP8_BLOCK, FP8_CHANNEL), (DType.BF16, DType.FP8_E4M3), [7])
    for quantization, dtype, peak in (*in_fp8, (INT8_CHANNEL, DType.BF16, 127)):
        x[:, 0], x[3] = peak, 0
        weight = numbers.astype(TYPES[quantization.dtype])
        for name, y in _outputs(backend, quantization, dtype, weight, x):
            assert np.array_equal(y[~spoilt], x[~spoilt] @ numbers.T), (quantization, dtype, name)
            assert not np.isfinite(y[spoilt]).any(), (quantization, dtype, name)


CHECKS = every_weight_is_read_exactly, every_integer_is_read_exactly, a_token_spoils_no_other
