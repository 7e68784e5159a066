"""Launches the kernels of `probes.cu` through CuPy."""

from importlib.resources import files
from typing import Any

import cupy
import numpy as np

from tuner.backends.faults import device_faults
from tuner.backends.interface import Arguments, Expectation, Mismatch, Span, Values
from tuner.dtypes import DType
from tuner.problem import Problem

_THREADS = 256
_BLOCKS_PER_SM = 8


class CupyProbes:
    def __init__(self, stream: Any, sm_count: int) -> None:
        self._stream = stream
        self._grid = (sm_count * _BLOCKS_PER_SM,)
        self._kernels: dict[tuple[str, DType, DType], Any] = {}

    def fill(self, span: Span, dtype: DType, values: Values | None) -> None:
        kernel = self._kernel("fill", dtype, dtype)
        self._launch(kernel, span.address, span.size // dtype.size, *_seed_and_limit(values))

    def read(self, span: Span) -> None:
        # The sink is the span itself, whose contents matter to nobody.
        self._launch(self._kernel("read_all"), span.address, span.size // 16, span.address)

    def checksum(self, span: Span) -> int:
        return int(self._report(self._kernel("checksum"), span.address, span.size // 8)[0])

    def compare(self, problem: Problem, call: Arguments, expect: Expectation) -> Mismatch | None:
        p = problem
        report = self._report(
            self._kernel("compare", p.dtype, p.out_dtype),
            *(call.a, call.b, expect.output.address),
            (call.c - expect.output.address) // p.out_dtype.size,
            *(p.m, p.n, p.k, p.batch, int(p.transa == "T"), int(p.transb == "T")),
            *(p.lda, p.ldb, p.ldc, p.stride_a, p.stride_b, p.stride_c),
            *_seed_and_limit(expect.before),
            *map(float, (call.alpha, call.beta, expect.absolute, expect.relative)),
        )
        got, expected = report[1:].view(np.float64).tolist()
        return Mismatch(int(report[0]), got, expected) if report[0] else None

    def _report(self, kernel: Any, *arguments: float) -> Any:
        """Runs a kernel whose last argument is three zeroed words, and returns them."""
        with device_faults(), self._stream:
            words = cupy.zeros(3, np.uint64)
            self._launch(kernel, *arguments, words.data.ptr)
            return words.get()

    def _launch(self, kernel: Any, *arguments: float) -> None:
        # CuPy passes a Python int as 64 bits, and a float as a double.
        with device_faults(), self._stream:
            kernel(self._grid, (_THREADS,), arguments)

    def _kernel(self, name: str, dtype: DType = DType.FP32, out: DType = DType.FP32) -> Any:
        key = name, dtype.storage, out.storage
        if key not in self._kernels:
            source = files("tuner.backends").joinpath("probes.cu").read_text()
            options = ("-std=c++17", f"-DIN={dtype.storage}", f"-DOUT={out.storage}")
            self._kernels[key] = cupy.RawKernel(source, name, options)
        return self._kernels[key]


def _seed_and_limit(values: Values | None) -> tuple[int, int]:
    return values or (0, -1)
