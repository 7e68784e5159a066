"""A backend in host memory. Products are real, by NumPy; times come from a `Library`."""

import ctypes
import random
import re
import zlib
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from tuner.backends.cuda.limits import exceeded_limit
from tuner.backends.interface import Backend, Mismatch, Packing, Span
from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.errors import DeviceError, PlanError
from tuner.core.plans.plan import DEFAULT, Classic, Lt
from tuner.core.problem import Matrix, Problem
from tuner.core.results.result import Trace
from tuner.core.target import Target
from tuner.kernels.linear import pipeline

from .arithmetic import (
    activate,
    allowed,
    contents,
    flat,
    multiply,
    narrow,
    poison,
    scales_at,
    strided,
    view,
    wide,
)
from .experts import bounds_of_call
from .library import Library

ARCHITECTURE = 103  # has clusters, and no other test takes it
TARGET = Target(
    device="Stand-in GPU", architecture="sm_90", sm_count=132, library="cuBLAS", version="13.1.0"
)


def make_backend(library=None, noise=0.0, free_bytes=1 << 30, **target):
    device = Device(noise, free_bytes)
    blas = Blas(device, library or Library())
    return Backend(replace(TARGET, **target), device, Probes(device), blas, Compiler(blas))


class Array:
    """A NumPy array that looks like a CuPy one."""

    def __init__(self, host):
        self.dtype, self.shape, self.strides = host.dtype, host.shape, host.strides
        self.host = host
        self.data = SimpleNamespace(ptr=host.ctypes.data)
        self.device = SimpleNamespace(id=0)

    def __getitem__(self, index):
        return Array(self.host[index])

    @property
    def T(self):
        return Array(self.host.T)


@dataclass
class Recording:
    launches: list  # of (plan, microseconds, arguments)

    def replay(self):
        pass

    def kernels(self):
        return tuple(Trace(str(plan), (1, 1, 1), (32, 1, 1)) for plan, _, _ in self.launches)


class Device:
    index, stream, l2_bytes, shared = 0, 0, 1 << 16, False

    def __init__(self, noise, memory):
        self.buffers, self.timed, self.capture = {}, [], None
        self.noise, self.memory, self.random = noise, memory, random.Random(0)
        self.throttled = {}  # how much slower a plan gets after 60 ms of work with no rest

    def current(self):
        return nullcontext()

    def is_shared(self):
        return self.shared

    def is_capturing(self, stream):
        return self.capture is not None

    def free_bytes(self):
        return self.memory - sum(buffer.size for buffer in self.buffers.values())

    def allocate(self, size):
        buffer = np.zeros(size + 256, np.uint8)
        address = buffer.ctypes.data + -buffer.ctypes.data % 256
        self.buffers[address] = buffer
        return Span(address, size)

    def free(self, span):
        del self.buffers[span.address]

    def upload(self, address, content):
        ctypes.memmove(address, content, len(content))

    def copy(self, address, source):
        ctypes.memmove(address, *source)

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
        totals = []
        for recording in recordings:
            slowdown = self.throttled if sum(totals) > 60_000 else {}
            total = sum(time * slowdown.get(plan, 1) for plan, time, _ in recording.launches)
            totals.append(total * (1 + self.random.gauss(0, self.noise)))
        return totals


class Probes:
    def fill(self, span, dtype, values, unit=1):
        count = span.size // dtype.size
        numbers = poison(dtype) if values is None else contents(count, dtype, values)
        flat(span.address, count, dtype)[:] = numbers
        if unit != 1:
            flat(span.address, count, dtype)[:] *= unit

    def __init__(self, device):
        self.device = device

    def fill_bytes(self, span, seed, choices):
        flat(*span, DType.UINT8)[:] = np.random.default_rng(seed).choice(choices, span.size)

    def fill_scales(self, span, dtype, values, most=1, pitch=0):
        rng, count = np.random.default_rng(values.seed), span.size // (pitch or dtype.size)
        drawn = 0.5 ** rng.integers(0, 4, count) if values.limit else rng.uniform(0.5, 1, count)
        rows = flat(span.address, count * (pitch or dtype.size), DType.UINT8).reshape(count, -1)
        rows[:, -dtype.size :] = narrow(most * drawn, dtype)[:, None].view(np.uint8)

    def scale_tokens(self, p, b, scales, peak):
        x = view(b, p.b, p.dtype)[0]
        if peak:
            x[::128] = peak
        x[:] = narrow(wide(x) * scales_at(scales, p, p.n).T, p.dtype)

    def read(self, span):
        if self.device.capture is not None:
            self.device.capture.append(("read", 2.0, span))

    def checksum(self, span):
        return zlib.crc32(flat(*span, DType.UINT8))

    def bound_experts(self, p, call, ids, allowed):
        assert flat(call.expert_ids, len(ids), DType.INT32).tolist() == ids
        return bounds_of_call(p, call, allowed)

    def compare_bounds(self, p, c, bounds):
        y, (low, high) = flat(c, p.c.elements, p.dtype), map(np.ravel, bounds)
        got = wide(y)
        wrong, y[:] = ~((low <= got) & (got <= high)), np.nan
        return Mismatch(int(wrong.sum()), got[wrong][0], low[wrong][0]) if wrong.any() else None

    def compare(self, p, call, expect):
        whole = contents(expect.output.size // p.out_dtype.size, p.out_dtype, expect.before)
        before = strided(whole[(call.c - expect.output.address) // p.out_dtype.size :], p.c)
        c, (right, truth) = view(call.c, p.c, p.out_dtype), allowed(p, call, expect, before)
        got, wrong = wide(c).real, ~right
        c[:] = before
        return (
            Mismatch(int(wrong.sum()), got[wrong][0], truth.real[wrong][0]) if wrong.any() else None
        )


class Blas:
    path, default_id, autotune_id = Path("libcublas.so.13"), -1, 999

    def __init__(self, device, library):
        self.device, self.library, self.launched = device, library, []

    def bind(self, problem, workspace_bytes):
        if problem.is_quantised and not self.library.has_scale_modes:
            raise PlanError("scales by channel or block need cuBLAS 12.9")
        return Gemm(self, problem)

    def open_stream(self, stream):
        pass


class Gemm:
    def __init__(self, blas, problem):
        self.blas, self.problem, self.library = blas, problem, blas.library
        self.algorithms, self.solutions = blas.library.algorithms, blas.library.solutions

    def accepts(self, plan):
        if self.problem.is_quantised and self.limits():
            return False
        return self.library.accepts(plan) and self.library.fault(plan, self.problem) != "invalid"

    def classic_ids(self):
        return range(99, 116)

    def limits(self):
        return exceeded_limit(self.problem, 90)

    def launch(self, plan, call):
        p = self.problem
        if self.limits() or (isinstance(plan, Classic) and not p.is_classic):
            raise PlanError("not supported")
        plan = self.library.resolve(plan, p)
        fault = self.library.fault(plan, p)
        if plan not in self.library.times or fault in ("refuses", "invalid"):
            raise PlanError("not supported")
        if fault == "crashes":
            raise DeviceError("illegal address")
        slowdown = 1 if p.m % 8 == p.ldc % 8 == 0 or p.m < 256 else 5
        if fault == "is slow in place" and call.residual == call.c:
            slowdown = 3
        if self.blas.device.capture is not None:
            self.blas.device.capture.append((plan, self.library.time(plan, p) * slowdown, call))
        else:
            self.blas.launched.append((plan, call))
            multiply(p, call, fault, len(self.blas.launched))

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


def has_no_pipelines(patch):
    """Takes them from the stand-in's architecture. Most tests are about one family."""
    real = pipeline.can_copy
    patch.setattr(pipeline, "can_copy", lambda p, x: x != ARCHITECTURE and real(p, x))


class Compiler:
    """Reads a kernel's constants from its source, and does with NumPy what it would."""

    def __init__(self, blas):
        # It cannot run pipelines, so `has_no_pipelines` must be in force.
        self.blas, self.architecture = blas, ARCHITECTURE if blas.library.kernel_us else 0
        self.started, self.ahead = set(), []

    def start(self, kernels):
        self.started.update(kernels)

    def look_ahead(self, kernels):
        self.ahead = [*kernels]

    def cancel(self, kernels):
        self.started.difference_update(kernels)

    def load(self, kernel):
        library, launched = self.blas.library, self.blas.launched
        if library.faults.get("kernels") == "does not compile":
            raise PlanError("the kernel does not compile")
        words = dict(re.findall(r"(\w+) = (\w+)", kernel.instance))
        x = SimpleNamespace(**{key: int(word) for key, word in words.items() if word.isdigit()})
        dtype, out_dtype = DType(words["In"].lower()), DType(words["Out"].lower())
        fused = ["bias"] * (words.get("bias") == "true")
        if words.get("Activation", "Identity") != "Identity":
            fused.append(words["Activation"].replace("ClampedS", "clamped_s").lower())
        copies, gates = kernel.name.startswith("copy"), kernel.name.startswith("finish")

        def launch(how, call, tokens):
            if library.faults.get("kernels") == "fails to launch":
                raise PlanError("the launch was refused")
            assert gates or tokens == x.n or (tokens < x.n and words.get("ragged") != "false")
            if self.blas.device.capture is not None:
                self.blas.device.capture.append(
                    (kernel, 0 if copies else 1 if gates else library.kernel_us(x), call)
                )
                return
            launched.append((kernel, call))
            if copies:
                start, end, _ = Packing(how.arguments).values(call, tokens)
                source = view(start, Matrix(x.m, tokens, x.m, 0, 1), dtype)
                view(end, Matrix(x.m, tokens, x.ldc, 0, 1), dtype)[:] = source
                return
            if gates:
                start, end, _, ldy, *_ = Packing(how.arguments).values(call, tokens)
                rows = 2 * x.outputs
                product = wide(view(start, Matrix(rows, tokens, rows, 0, 1), out_dtype))
                y = view(end, Matrix(x.outputs, tokens, ldy, 0, 1), out_dtype)
                y[:] = narrow(activate(fused[0], product), out_dtype)
                return
            keywords = {
                "lda": x.lda,
                "ldb": x.ldb,
                "ldc": x.ldc,
                "dtype": dtype,
                "out_dtype": out_dtype,
                "epilogue": Epilogue("_".join(fused) or "none"),
            }
            p = Problem.of(x.m, tokens, x.k, "T" if words["out_in"] == "true" else "N", **keywords)
            multiply(p, call, library.faults.get("kernels"), len(launched))

        return SimpleNamespace(launch=launch, close=lambda: None)


def tile(plan):
    return f", tile {plan.tile}" if isinstance(plan, Lt) else ""
