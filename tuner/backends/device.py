"""Memory and a stream, which CuPy gives alike on CUDA and on ROCm."""

import ctypes
import threading
from contextlib import AbstractContextManager, nullcontext, suppress

import cupy
from cupy.cuda import runtime

from tuner.backends.faults import CUPY_ERRORS, device_faults
from tuner.backends.interface import Span
from tuner.core.errors import DeviceError

_OUT_OF_MEMORY = 2  # in both runtimes


class _Thread(threading.local):
    has_context = False


_thread = _Thread()


class _Current:
    """Makes a device current. Every call enters one, and a generator would take microseconds."""

    def __init__(self, index: int) -> None:
        self._index = index

    def __enter__(self) -> None:
        self._before = runtime.getDevice()
        if self._before != self._index or not _thread.has_context:
            runtime.setDevice(self._index)
            _thread.has_context = True

    def __exit__(self, *_: object) -> None:
        if self._before != self._index:
            runtime.setDevice(self._before)


class CupyDevice:
    def __init__(self, index: int) -> None:
        self.index = index
        with self.current():
            self.cupy_stream = cupy.cuda.Stream(non_blocking=True)
        self.stream: int = self.cupy_stream.ptr

    def current(self) -> _Current:
        return _Current(self.index)

    def is_capturing(self, stream: int) -> bool:
        try:
            return stream != 0 and bool(runtime.streamIsCapturing(stream))
        except CUPY_ERRORS:  # the launch that follows will say what is wrong
            return True

    def beside_captures(self) -> AbstractContextManager[object]:
        """CuPy has no call for this, so it is up to each vendor's device."""
        return nullcontext()

    def free_bytes(self) -> int:
        with device_faults():
            return int(runtime.memGetInfo()[0])

    def allocate(self, size: int) -> Span:
        try:
            with self.beside_captures():
                return Span(runtime.malloc(size) if size else 0, size)
        except runtime.CUDARuntimeError as error:
            kind = MemoryError if error.status == _OUT_OF_MEMORY else DeviceError
            raise kind(f"cannot allocate {size} bytes on the GPU: {error}") from error

    def free(self, span: Span) -> None:
        # After a fault this fails too, and would hide the first error.
        with suppress(DeviceError, *CUPY_ERRORS), self.beside_captures():
            runtime.free(span.address)

    def upload(self, address: int, content: bytes) -> None:
        host = ctypes.create_string_buffer(content, len(content))
        with device_faults():
            direction = runtime.memcpyHostToDevice
            runtime.memcpyAsync(address, ctypes.addressof(host), len(host), direction, self.stream)
            self.cupy_stream.synchronize()

    def copy(self, address: int, source: Span) -> None:
        with device_faults():
            runtime.memcpyAsync(address, *source, runtime.memcpyDeviceToDevice, self.stream)

    def synchronize(self) -> None:
        with device_faults():
            runtime.deviceSynchronize()
