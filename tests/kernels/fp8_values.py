"""Checks of FP8 layers on numbers that no probe has. Each takes a backend, emulated or real."""

from contextlib import closing
from dataclasses import replace
from itertools import product

import numpy as np
from ml_dtypes import float8_e4m3fn

from tests.standins.arithmetic import TYPES
from tests.standins.library import brief_for
from tuner.backends.interface import Arguments
from tuner.backends.runner import Kernels, Runner, default_kernels
from tuner.core.dtypes import DType
from tuner.core.plan import DEFAULT, kernels_of
from tuner.core.problem import Problem
from tuner.core.quantization import Quantization
from tuner.kernels import pipeline, rounded, scale_modes, small_batch

TOKENS, SIZE, WORKSPACE = 16, 16, 1 << 20


def _outputs(backend, quantization, dtype, weight, x):
    """Those of each family and of the default, where every scale is 1."""
    formats = {"quantization": quantization, "quantize_inputs": dtype.is_half}
    p = Problem.of(SIZE, TOKENS, SIZE, "T", dtype=dtype, out_dtype=DType.FP32, **formats)
    brief = brief_for(p, backend.compiler.architecture)
    brief = replace(brief, conditions=replace(brief.conditions, workspace_bytes=WORKSPACE))
    families = (x.FAMILY for x in (small_batch, pipeline, rounded, scale_modes))
    drafts = [
        x.build(brief, x.variants(brief)[0]) for x in families if x.applies(p, brief.architecture)
    ]
    backend.compiler.start(
        [*(x for plan in drafts for x in kernels_of(plan)), *default_kernels(p, WORKSPACE)]
    )

    device, ones = backend.device, np.ones(SIZE, np.float32)
    with (
        device.current(),
        closing(Kernels(backend)) as kernels,
        closing(Runner(backend, p, WORKSPACE, kernels)) as runner,
    ):
        spans = [device.allocate(WORKSPACE) for _ in range(5)]
        a, b, scales, c, workspace = (span.address for span in spans)
        for address, content in ((a, weight), (b, x.astype(TYPES[dtype])), (scales, ones)):
            device.upload(address, content.tobytes())
        call = Arguments(
            a, b, c, 1, 0, workspace, device.stream, 0, 0, scales, scales * dtype.is_fp8
        )
        for plan in [DEFAULT, *drafts]:
            device.upload(c, bytes(4 * TOKENS * SIZE))
            runner.launch(plan, call)
            device.synchronize()
            yield runner.describe(plan), _download(device, c)
        for span in spans:
            device.free(span)


def _download(device, address):
    if hasattr(device, "buffers"):
        buffer = device.buffers[address]
        start = address - buffer.ctypes.data
        return (
            buffer[start : start + 4 * TOKENS * SIZE].view(np.float32).reshape(TOKENS, SIZE).copy()
        )
    import cupy

    y = np.empty((TOKENS, SIZE), np.float32)
    cupy.cuda.runtime.memcpy(y.ctypes.data, address, y.nbytes, cupy.cuda.runtime.memcpyDeviceToHost)
    return y


def every_weight_is_read_exactly(backend):
    codes = np.arange(256, dtype=np.uint8)
    weight = np.where(codes % 128 == 127, 0, codes).astype(np.uint8).view(float8_e4m3fn)
    for dtype in (DType.BF16, DType.FP16):
        # 448 rounds with a scale of exactly 1.
        for name, y in _outputs(backend, Quantization.FP8_BLOCK, dtype, weight, 448 * np.eye(SIZE)):
            assert np.array_equal(y.T.ravel(), 448 * weight.astype(np.float32)), (dtype, name)


def a_token_spoils_no_other(backend):
    rng = np.random.default_rng(0)
    weight = rng.integers(1, 9, (SIZE, SIZE)).astype(float8_e4m3fn)
    x = rng.integers(-7, 8, (TOKENS, SIZE)).astype(np.float32)
    x[:, 0], x[3] = 7, 0
    right = x @ weight.astype(np.float32).T
    x[4, 5], x[9, 2], x[10, 15] = np.nan, np.inf, -np.inf
    spoilt = np.isin(range(TOKENS), (4, 9, 10))
    formats = Quantization.FP8_BLOCK, Quantization.FP8_CHANNEL
    for quantization, dtype in product(formats, (DType.BF16, DType.FP8_E4M3)):
        for name, y in _outputs(backend, quantization, dtype, weight, x):
            assert np.array_equal(y[~spoilt], right[~spoilt]), (quantization, dtype, name)
            assert not np.isfinite(y[spoilt]).any(), (quantization, dtype, name)


CHECKS = every_weight_is_read_exactly, a_token_spoils_no_other
