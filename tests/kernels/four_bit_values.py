"""Checks of 4-bit layers on numbers that no probe has. Each takes a backend, emulated or real."""

import numpy as np

from tests.kernels.outputs import outputs
from tests.standins.arithmetic import TYPES, dequantised, nibbles_of
from tuner import pack
from tuner.core.dtypes import DType
from tuner.core.problem import Problem
from tuner.formats import format_named
from tuner.formats.mxfp4 import MXFP4

ROWS, SIZE = 68, 32
HALVES = DType.BF16, DType.FP16


def _outputs(backend, quantization, dtype, packed, scales, zero_points, x):
    """Each plan's words and y, and then the weights that these arrays stand for."""
    p = Problem.of(
        ROWS, *x.shape, "T", dtype=dtype, out_dtype=DType.FP32, quantization=quantization
    )
    scales = scales if scales.dtype == np.uint8 else scales.astype(TYPES[dtype])
    inputs = {"a": packed, "scale_a": scales, "zero_points": zero_points}
    weights = dequantised(p, *inputs.values())
    for name, y in outputs(backend, p, b=x.astype(TYPES[dtype]), **inputs):
        yield name, y, weights


def every_weight_is_the_nearest_number(backend):
    """Each nibble, with each zero point, and with scales from subnormal to nearly too large."""
    rng = np.random.default_rng(0)
    packed = rng.permuted(np.tile(np.arange(16, dtype=np.uint8) * 17, (ROWS, 1)), axis=1)
    packed = packed & 15 | np.roll(packed, 1, axis=1) & 240
    assert all(len({*row}) == 16 for row in nibbles_of(packed))
    zero_points = np.arange(ROWS, dtype=np.uint8)[:, None] % 16
    for dtype, least, most in ((DType.BF16, -120, 110), (DType.FP16, -23, 10)):
        exponents = np.linspace(least, most, ROWS).round()[:, None]
        scales = rng.uniform(1, 2, (ROWS, 1)) * rng.choice([-1, 1], (ROWS, 1)) * 2**exponents
        for quantization, *arrays in (
            (format_named("int4_g32"), scales, None),
            (format_named("int4_g32_zp"), scales, zero_points),
            (MXFP4, (exponents + 127).astype(np.uint8), None),
        ):
            for name, y, right in _outputs(
                backend, quantization, dtype, packed, *arrays, np.eye(SIZE)
            ):
                assert np.array_equal(y.T, right), (quantization, dtype, name)


def every_nvfp4_weight_is_exact(backend):
    """Each nibble with each scale, beside rows' scales from tiny to large."""
    rng, k = np.random.default_rng(0), 2 * SIZE
    codes = rng.permuted(np.tile(np.arange(16, dtype=np.uint8), (ROWS, k // 16, 1)), axis=2)
    small = (np.arange(ROWS * k // 16) % 127).astype(np.uint8).reshape(ROWS, -1)
    codes = codes.reshape(ROWS, k)
    weight = codes[:, 0::2] | codes[:, 1::2] << 4
    for dtype, least in (DType.BF16, -90), (DType.FP16, -13):
        overall = 2 ** np.linspace(least, 4, ROWS).round()
        packed = pack("modelopt", weight=weight, weight_scale=small, weight_scale_2=overall)
        arrays = packed.weight, packed.scales, None, np.eye(k)
        for name, y, right in _outputs(backend, format_named("nvfp4"), dtype, *arrays):
            assert np.array_equal(y.T, right), (dtype, name)


def a_large_activation_costs_no_accuracy(backend):
    """Its weights are zero. A zero point taken off the sums would leave their rounding behind."""
    rng = np.random.default_rng(0)
    packed = rng.integers(0, 256, (ROWS, 2 * SIZE), np.uint8)
    zero_points = nibbles_of(packed)[:, 5:6].copy()
    x = rng.integers(-8, 9, (9, 4 * SIZE)) / 1024
    x[:, 5] = 2**15
    for dtype in HALVES:
        arrays = packed, np.ones((ROWS, 1)), zero_points, x
        for name, y, weights in _outputs(backend, format_named("int4_g128_zp"), dtype, *arrays):
            assert np.array_equal(y, x @ weights.T), (dtype, name)


def small_scales_and_large_ones_mix(backend):
    """A warp decodes quickly up to a limit. Here a few groups are at it, and a few are beyond."""
    rng = np.random.default_rng(0)
    k = 40 * SIZE
    packed, x = rng.integers(0, 256, (ROWS, k // 2), np.uint8), rng.integers(-1, 2, (9, k))
    for name, usual, last, beyond in (
        ("int4_g32", 2**-7, 2**-5 - 2**-13, 2**-5),
        ("int4_g128", -(2**-7), 2**-13 - 2**-5, -(2**-5)),
        ("mxfp4", 124, 128, 129),
    ):
        quantization = format_named(name)
        scales = rng.choice(
            [usual, last, beyond], quantization.weight_grid.shape(ROWS, k), p=[0.7, 0.29, 0.01]
        )
        scales = scales.astype(np.uint8) if quantization is MXFP4 else scales
        for plan, y, weights in _outputs(
            backend, quantization, DType.BF16, packed, scales, None, x
        ):
            assert np.array_equal(y, x @ weights.T), (name, plan)


CHECKS = (
    every_weight_is_the_nearest_number,
    every_nvfp4_weight_is_exact,
    a_large_activation_costs_no_accuracy,
    small_scales_and_large_ones_mix,
)
