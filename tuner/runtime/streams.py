"""Reads a stream however it is given, and makes a call's output on it."""

import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import lru_cache
from importlib import import_module
from operator import index
from types import SimpleNamespace
from typing import Any

from tuner.backends.interface import Device
from tuner.core.errors import InputError
from tuner.runtime.arrays import is_tensor

# Both vendors' handles for the default stream, and for the one that is another in each thread.
_LEGACY, PER_THREAD = (0, 1), 2
_HANDLE_NAMES = "cuda_stream", "ptr", "native_handle"  # in torch.cuda, CuPy and torch.Stream


def current_of(array: Any) -> Any:
    """Returns the handle of the current stream in the array's own library."""
    if hasattr(array, "data_ptr"):
        # The call that Triton and Inductor make. The public one takes microseconds.
        return sys.modules["torch"]._C._cuda_getCurrentRawStream(array.get_device())
    return handle_of(import_module("cupy").cuda.get_current_stream())


def handle_of(stream: Any) -> int:
    handle = stream if type(stream) is int else _unwrapped(stream)
    if handle is None or not 0 <= handle < 2**63:
        kinds = "a CuPy or PyTorch stream, have `__cuda_stream__`, or be a handle"
        raise InputError(f"stream must be {kinds}, not {stream!r}")
    return handle


def made_on(handle: int, device: Device, like: Any, make: Callable[[], Any]) -> Any:
    """Calls `make` with that stream current in the library of the array `like`.

    Both libraries pool memory by stream. Another stream's pool may hand out memory that its queued
    work still writes, and takes memory back while ours does.
    """
    if handle == current_of(like):
        return make()
    # This stream's pool may have to grow, which a capture would otherwise refuse.
    with device.beside_captures() if device.is_capturing(handle) else nullcontext():
        if is_tensor(like):
            return _made_by_torch(handle, device.index, make)
        stream = SimpleNamespace(__cuda_stream__=lambda: (0, handle))
        with import_module("cupy").cuda.Stream.from_external(stream):
            return make()


def _unwrapped(stream: Any) -> int | None:
    for name in _HANDLE_NAMES:
        if type(handle := getattr(stream, name, None)) is int:
            return handle
    with suppress(TypeError, ValueError):
        if not hasattr(stream, "__cuda_stream__"):
            return index(stream)
        version, handle = stream.__cuda_stream__()
        return index(handle) if version == 0 else None
    return None


def _made_by_torch(handle: int, gpu: int, make: Callable[[], Any]) -> Any:
    """Sets the stream by hand, as `torch.cuda.stream` would cost as much as the whole call."""
    torch = sys.modules["torch"]
    before = torch._C._cuda_getCurrentStream(gpu)
    torch.cuda.set_stream(_torch_stream(handle, gpu))
    try:
        y = make()
    finally:
        torch.cuda._set_stream_by_id(*before)
    if handle == PER_THREAD:
        # All threads share this handle's pool, and the default stream waits for all their streams.
        y.record_stream(_torch_stream(0, gpu))
    return y


@lru_cache(256)
def _torch_stream(handle: int, gpu: int) -> Any:
    """`ExternalStream` takes a handle of 0 as a request for a new stream, and misreads 1."""
    cuda = sys.modules["torch"].cuda
    return cuda.default_stream(gpu) if handle in _LEGACY else cuda.ExternalStream(handle, gpu)
