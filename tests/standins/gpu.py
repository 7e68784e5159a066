"""A backend in host memory. Products are real, by NumPy; times come from a `Library`."""

import ctypes
import random
import re
import zlib
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np

from tuner.backends.interface import Backend, Mismatch, Span
from tuner.dtypes import DType
from tuner.errors import DeviceError, PlanError
from tuner.plan import DEFAULT, Lt
from tuner.problem import Matrix, Problem
from tuner.result import Kernel
from tuner.target import Target

from .library import Library

TYPES = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp32": np.float32,
    "tf32": np.float32,
    "fp64": np.float64,
}
TARGET = Target(
    device="Stand-in GPU", architecture="sm_90", sm_count=132, library="cuBLAS", version="13.1.0"
)


def make_backend(library=None, noise=0.0, free_bytes=1 << 30, **target):
    device = Device(noise, free_bytes)
    blas = Blas(device, library or Library())
    return Backend(replace(TARGET, **target), device, Probes(device), blas, Compiler(blas))


def flat(address, count, dtype):
    return np.frombuffer((ctypes.c_char * (count * dtype.size)).from_address(address), TYPES[dtype])


def strided(elements, matrix):
    """As [batch, row, column]."""
    steps = [step * elements.itemsize for step in (matrix.stride, 1, matrix.ld)]
    return np.ndarray((matrix.batch, matrix.rows, matrix.cols), elements.dtype, elements, 0, steps)


def view(address, matrix, dtype):
    return strided(flat(address, matrix.extent, dtype), matrix)


def apply(op, matrices):
    return matrices.astype(np.float64) if op == "N" else matrices.astype(np.float64).mT


def factors(p, call):
    return apply(p.transa, view(call.a, p.a, p.dtype)), apply(p.transb, view(call.b, p.b, p.dtype))


def contents(count, dtype, values):
    if values is None:
        return np.full(count, np.nan, TYPES[dtype])
    rng = np.random.default_rng(values.seed)
    if values.limit:
        numbers = rng.integers(1, values.limit + 1, count) * rng.choice([-1, 1], count)
    else:
        numbers = rng.uniform(-1, 1, count)
    return numbers.astype(TYPES[dtype])


class Array:
    """A NumPy array that looks like a CuPy one."""

    def __init__(self, host):
        self.dtype, self.shape, self.strides = host.dtype, host.shape, host.strides
        self.host = host
        self.data = SimpleNamespace(ptr=host.ctypes.data)
        self.device = SimpleNamespace(id=0)


@dataclass
class Recording:
    launches: list  # of (plan, microseconds, arguments)

    def replay(self):
        pass

    def kernels(self):
        return tuple(Kernel(str(plan), (1, 1, 1), (32, 1, 1)) for plan, _, _ in self.launches)


class Device:
    index, stream, l2_bytes = 0, 0, 1 << 16

    def __init__(self, noise, memory):
        self.buffers, self.timed, self.capture = {}, [], None
        self.noise, self.memory, self.random = noise, memory, random.Random(0)

    def current(self):
        return nullcontext()

    def free_bytes(self):
        return self.memory - sum(buffer.size for buffer in self.buffers.values())

    def allocate(self, size):
        buffer = np.zeros(size + 256, np.uint8)
        address = buffer.ctypes.data + -buffer.ctypes.data % 256
        self.buffers[address] = buffer
        return Span(address, size)

    def free(self, span):
        del self.buffers[span.address]

    def synchronize(self):
        pass

    def record(self, launch):
        self.capture = launches = []
        try:
            launch()
        finally:
            self.capture = None
        return Recording(launches)

    def time(self, recordings, lead_in):
        self.timed += recordings
        for recording in recordings:
            lead_in(recording)
        totals = (sum(time for _, time, _ in recording.launches) for recording in recordings)
        return [total * (1 + self.random.gauss(0, self.noise)) for total in totals]


class Probes:
    def fill(self, span, dtype, values):
        count = span.size // dtype.size
        flat(span.address, count, dtype)[:] = contents(count, dtype, values)

    def __init__(self, device):
        self.device = device

    def read(self, span):
        if self.device.capture is not None:
            self.device.capture.append(("read", 2.0, span))

    def checksum(self, span):
        return zlib.crc32(ctypes.string_at(span.address, span.size))

    def compare(self, p, call, expect):
        whole = contents(expect.output.size // p.out_dtype.size, p.out_dtype, expect.before)
        before = strided(whole[(call.c - expect.output.address) // p.out_dtype.size :], p.c)
        c = view(call.c, p.c, p.out_dtype)
        product = call.alpha * np.matmul(*factors(p, call))
        old = call.beta * before.astype(np.float64) if call.beta else 0
        got, truth = c.astype(np.float64), product + old

        def rounded(x):
            return x.astype(c.dtype).astype(np.float64)

        close = abs(got - truth) < expect.absolute + expect.relative * (abs(product) + abs(old))
        wrong = ~(close | (got == rounded(truth)) | (got == rounded(rounded(product) + old)))
        c[:] = before
        return Mismatch(int(wrong.sum()), got[wrong][0], truth[wrong][0]) if wrong.any() else None


class Blas:
    path, classic_ids, default_id, autotune_id = Path("libcublas.so.13"), range(99, 116), -1, 999

    def __init__(self, device, library):
        self.device, self.library, self.launched = device, library, []

    def bind(self, problem, workspace_bytes):
        return Gemm(self, problem)


class Gemm:
    def __init__(self, blas, problem):
        self.blas, self.problem, self.library = blas, problem, blas.library
        self.accepts, self.families = blas.library.accepts, blas.library.families

    def launch(self, plan, call):
        plan = self.library.resolve(plan)
        fault = self.library.faults.get(plan)
        if plan not in self.library.times or fault == "refuses":
            raise PlanError("not supported")
        if fault == "crashes":
            raise DeviceError("illegal address")
        aligned = self.problem.m % 8 == self.problem.ldc % 8 == 0
        slowdown = 1 if aligned or self.problem.m < 256 else 5
        if self.blas.device.capture is not None:
            self.blas.device.capture.append((plan, self.library.times[plan] * slowdown, call))
        else:
            self.blas.launched.append((plan, call))
            multiply(self.problem, call, fault, len(self.blas.launched))

    def heuristics(self, count):
        return self.library.suggestions[:count]

    def unsplit(self, alignment):
        return next((plan for plan in self.library.suggestions if plan.split_k == 1), None)

    def alignment(self, plan):
        return 16

    def describe(self, plan):
        return "default" if plan == DEFAULT else f"algo {plan.algo}" + tile(plan)

    def close(self):
        pass


class Compiler:
    """Reads a kernel's constants from its source, and does with NumPy what it would."""

    def __init__(self, blas):
        self.blas, self.architecture = blas, 90 if blas.library.kernel_us else 0

    def start(self, kernels):
        list(kernels)

    def load(self, kernel):
        library, launched = self.blas.library, self.blas.launched
        if library.faults.get("kernels") == "does not compile":
            raise PlanError("the kernel does not compile")
        words = dict(re.findall(r"(\w+) = (\w+)", kernel.instance))
        x = SimpleNamespace(**{key: int(word) for key, word in words.items() if word.isdigit()})
        dtype, out_dtype = DType(words["In"].lower()), DType(words["Out"].lower())
        copies = kernel.name.startswith("copy")

        def launch(call):
            if self.blas.device.capture is not None:
                self.blas.device.capture.append(
                    (kernel, 0 if copies else library.kernel_us(x), call)
                )
                return
            launched.append((kernel, call))
            if copies:
                source = view(call.a, Matrix(x.m, x.n, x.m, 0, 1), dtype)
                view(call.c, Matrix(x.m, x.n, x.ldc, 0, 1), dtype)[:] = source
                return
            keywords = {
                "lda": x.lda,
                "ldb": x.ldb,
                "ldc": x.ldc,
                "dtype": dtype,
                "out_dtype": out_dtype,
            }
            p = Problem.of(x.m, x.n, x.k, "T" if words["out_in"] == "true" else "N", **keywords)
            multiply(p, call, library.faults.get("kernels"), len(launched))

        return SimpleNamespace(launch=launch, close=lambda: None)


def tile(plan):
    return f", tile {plan.tile}" if isinstance(plan, Lt) else ""


def multiply(p, call, fault, run):
    """The product, with one of the faults that real kernels have had."""
    if fault == "does nothing":
        return
    (a, b), c = factors(p, call), view(call.c, p.c, p.out_dtype)
    if fault == "rounds its inputs":
        a, b = (x.astype(np.float16).astype(np.float64) for x in (a, b))
    if fault == "drops the tail of K":
        a, b = a[..., :-1], b[..., :-1, :]
    product = a @ b
    if fault == "sums in 16 bits":
        parts = zip(np.array_split(a, 2, -1), np.array_split(b, 2, -2), strict=True)
        product = sum((x @ y).astype(c.dtype).astype(np.float64) for x, y in parts)
    if fault == "varies between runs" and not np.array_equal(product, product.round()):
        product *= 1 + run % 2 * 2.0**-22
    result = (1 if fault == "ignores alpha" else call.alpha) * product
    if call.beta and fault != "ignores beta":
        result += call.beta * c.astype(np.float64)
    rows = slice(-1 if fault == "skips the last row" else None)
    c[:, rows] = result[:, rows].astype(c.dtype)
    if fault == "writes past the end":
        flat(call.c, p.c.extent + 1, p.out_dtype)[-1] = 0
    if fault == "writes in the padding":
        flat(call.c, p.m + 1, p.out_dtype)[-1] = 0
