"""As much of CuPy as the ROCm backend uses, on the stand-in HIP runtime.

It runs no kernels, so NumPy's probes take the place of the tuner's own.
"""

import ctypes
import os
import sys
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import numpy as np

from tests.standins.gpu import Array, Probes

if os.environ.get("STANDIN_NO_ROCFFT"):
    raise ImportError("librocfft.so.0: cannot open shared object file")

hip = ctypes.CDLL("libamdhip64.so.7")
hip.standin_now.restype = ctypes.c_long
STEPS_PER_US = 50
stalls = []  # the next timings wait for the host, for these microseconds


class Error(RuntimeError):
    pass


class Stream(nullcontext):
    def __init__(self, non_blocking):
        super().__init__()
        handle = ctypes.c_void_p()
        hip.hipStreamCreateWithFlags(ctypes.byref(handle), int(non_blocking))
        self.ptr = handle.value

    def synchronize(self):
        pass


class Event:
    def record(self, stream):
        self.us = hip.standin_now()

    @property
    def done(self):
        self.us -= (stall := stalls.pop() if stalls else 0)
        return bool(stall)


def RawKernel(source, name):
    return lambda grid, block, arguments: hip.standin_elapse(arguments[0] // STEPS_PER_US)


def malloc(size):
    data = ctypes.c_void_p()
    hip.hipMalloc(ctypes.byref(data), ctypes.c_size_t(size))
    return data.value


current, opened = [0], set()


def set_device(index):
    """As in a real runtime, this opens a context there."""
    current[0] = index
    opened.add(index)


@contextmanager
def Device(index):
    earlier = current[0]
    set_device(index)
    yield
    set_device(earlier)


def is_capturing(stream):
    state = ctypes.c_int()
    hip.hipStreamIsCapturing(ctypes.c_void_p(stream), ctypes.byref(state))
    return state.value


def empty(shape, dtype):
    array = Array(np.empty(shape, dtype))
    array.device.id = current[0]
    return array


runtime = SimpleNamespace(
    CUDARuntimeError=Error,
    getDevice=lambda: current[0],
    setDevice=set_device,
    streamIsCapturing=is_capturing,
    memGetInfo=lambda: (8 << 30, 8 << 30),
    malloc=malloc,
    free=lambda address: hip.hipFree(ctypes.c_void_p(address)),
    memcpyHostToDevice=1,
    memcpyDeviceToDevice=3,
    memcpyAsync=lambda to, source, size, *_: ctypes.memmove(to, source, size),
    deviceSynchronize=lambda: None,
)
cuda = sys.modules["cupy.cuda"] = SimpleNamespace(
    runtime=runtime,
    driver=SimpleNamespace(CUDADriverError=Error),
    Device=Device,
    Stream=Stream,
    Event=Event,
    get_elapsed_time=lambda start, stop: (stop.us - start.us) / 1000,
    get_current_stream=lambda: 0,
)


class HostProbes(Probes):
    def __init__(self, *_):
        pass

    def fill(self, span, *how):
        if span.size < 1 << 20:  # larger ones are only timed
            super().fill(span, *how)

    def read(self, span):
        hip.standin_elapse(1 + (span.size >> 20))


sys.modules["tuner.backends.probes"] = SimpleNamespace(CupyProbes=HostProbes)
