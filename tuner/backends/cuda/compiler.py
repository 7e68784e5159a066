"""Compiles generated kernels with NVRTC, in parallel and only once."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from cuda.bindings import nvrtc

from tuner.backends.cuda import cubins
from tuner.backends.cuda.kernel import CudaKernel
from tuner.backends.cuda.nvrtc_call import compile_apart, compile_here
from tuner.core.errors import PlanError
from tuner.core.files import digest
from tuner.core.plans.launch import Kernel

_PREAMBLE = '#define GEMM_TUNED_KERNEL extern "C" __global__\n'
_MAX_THREADS = 12  # each with a helper, in a tuning run; a host of 16 cores keeps some to launch


class Nvrtc:
    def __init__(self, architecture: int) -> None:
        self.architecture = architecture
        self._pool = ThreadPoolExecutor(min(_MAX_THREADS, len(os.sched_getaffinity(0))))
        self._started: dict[Kernel, Future[bytes]] = {}
        self._ahead: dict[Kernel, Future[bytes]] = {}
        self._compile = compile_here
        self._idle: dict[Kernel, list[object]] = {}  # modules that are loaded, and have no user

    def start(self, kernels: Iterable[Kernel]) -> None:
        new = [kernel for kernel in dict.fromkeys(kernels) if kernel not in self._started]
        for kernel in new:
            self._started[kernel] = self._under_way(kernel) or self._submit(kernel)
        if not all(self._started[kernel].done() for kernel in new):
            # The pool takes turns in order, so the look-ahead goes to the back again.
            self._ahead |= {x: self._submit(x) for x, job in self._ahead.items() if job.cancel()}

    def look_ahead(self, kernels: Iterable[Kernel]) -> None:
        # Only a tuning run looks ahead, and only its thousands of kernels repay starting helpers.
        self._compile = compile_apart
        before, self._ahead = self._ahead, {}
        for kernel in dict.fromkeys(kernels):
            self._ahead[kernel] = before.pop(kernel) if kernel in before else self._submit(kernel)
        for unwanted in before.values():
            unwanted.cancel()

    def cancel(self, kernels: Iterable[Kernel]) -> None:
        for kernel in kernels:
            if started := self._started.pop(kernel, None):
                started.cancel()

    def load(self, kernel: Kernel) -> CudaKernel:
        started = self._started.pop(kernel, None) or self._under_way(kernel)
        image = started.result() if started else cubin(kernel, self.architecture, compile_here)
        return CudaKernel(image, kernel.name, self._idle.setdefault(kernel, []))

    def _submit(self, kernel: Kernel) -> Future[bytes]:
        return self._pool.submit(cubin, kernel, self.architecture, self._compile)

    def _under_way(self, kernel: Kernel) -> Future[bytes] | None:
        """Takes a kernel from the look-ahead. One that is still queued is sooner begun anew."""
        ahead = self._ahead.pop(kernel, None)
        return ahead if ahead and not ahead.cancel() else None


def nvrtc_major() -> int:
    """Returns 0 if there is no NVRTC, which only generated kernels and tuning need."""
    try:
        return int(nvrtc.nvrtcVersion()[1])
    except RuntimeError:
        return 0


def cubin(kernel: Kernel, architecture: int, compile_: Callable[[str, list[str]], bytes]) -> bytes:
    """Compiles a kernel, unless the cache on disk has it."""
    if not nvrtc_major():
        raise PlanError("NVRTC is not installed")
    source = _PREAMBLE + kernel.source
    options = ["-std=c++17", f"-arch=sm_{architecture}{'a' if kernel.specific else ''}"]
    key = digest(f"{nvrtc.nvrtcVersion()[1:]} {options} {source}", length=32)
    if (image := cubins.read(key)) is None:
        cubins.write(key, image := compile_(source, options))
    return image
