"""Memory, graphs and events on an NVIDIA GPU."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import cupy
from cuda.bindings import driver
from cupy.cuda import runtime

from tuner.backends.cuda.tenants import process_count
from tuner.backends.faults import CUPY_ERRORS, device_faults
from tuner.backends.interface import Recording, Span
from tuner.errors import DeviceError, PlanError
from tuner.result import Kernel

_OUT_OF_MEMORY = 2


class CudaDevice:
    def __init__(self, index: int) -> None:
        properties = runtime.getDeviceProperties(index)
        self.index = index
        self.name: str = properties["name"].decode()
        self.architecture = f"sm_{properties['major']}{properties['minor']}"
        self.sm_count: int = properties["multiProcessorCount"]
        self.l2_bytes: int = properties["l2CacheSize"]
        with self.current():
            self.cupy_stream = cupy.cuda.Stream(non_blocking=True)
        self.stream: int = self.cupy_stream.ptr
        self._events: list[Any] = []

    @contextmanager
    def current(self) -> Iterator[None]:
        with cupy.cuda.Device(self.index):
            # CuPy skips this when the index matches, which leaves a new thread with no context.
            runtime.setDevice(self.index)
            yield

    def is_shared(self) -> bool:
        return process_count(runtime.deviceGetPCIBusId(self.index)) > 1

    def free_bytes(self) -> int:
        with device_faults():
            return int(runtime.memGetInfo()[0])

    def allocate(self, size: int) -> Span:
        # Unless the thread is in relaxed mode, cudaMalloc would abort a capture in progress.
        relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        mode = _call(driver.cuThreadExchangeStreamCaptureMode, relaxed)
        try:
            return Span(runtime.malloc(size) if size else 0, size)
        except runtime.CUDARuntimeError as error:
            kind = MemoryError if error.status == _OUT_OF_MEMORY else DeviceError
            raise kind(f"cannot allocate {size} bytes on the GPU: {error}") from error
        finally:
            _call(driver.cuThreadExchangeStreamCaptureMode, mode)

    def free(self, span: Span) -> None:
        # After a fault this fails too, and would hide the first error.
        with suppress(*CUPY_ERRORS):
            runtime.free(span.address)

    def upload(self, address: int, content: bytes) -> None:
        host = ctypes.create_string_buffer(content, len(content))
        with device_faults():
            direction = runtime.memcpyHostToDevice
            runtime.memcpyAsync(address, ctypes.addressof(host), len(host), direction, self.stream)
            self.cupy_stream.synchronize()

    def synchronize(self) -> None:
        with device_faults():
            runtime.deviceSynchronize()

    def record(self, launch: Callable[[], object]) -> Recording:
        with device_faults():
            self.cupy_stream.begin_capture()
        try:
            launch()
        except BaseException:
            with suppress(*CUPY_ERRORS):
                self.cupy_stream.end_capture()
            raise
        try:
            return _Graph(self.cupy_stream.end_capture(), self.cupy_stream)
        except CUPY_ERRORS as error:
            raise PlanError(f"cannot be captured in a graph: {error}") from error

    def time(
        self, recordings: Sequence[Recording], lead_in: Callable[[Recording], object]
    ) -> list[float]:
        with device_faults():
            while len(self._events) < len(recordings):
                self._events.append((cupy.cuda.Event(), cupy.cuda.Event()))
            events = self._events[: len(recordings)]
            for recording, (start, stop) in zip(recordings, events, strict=True):
                lead_in(recording)
                start.record(self.cupy_stream)
                recording.replay()
                stop.record(self.cupy_stream)
            self.cupy_stream.synchronize()
            return [1000 * cupy.cuda.get_elapsed_time(start, stop) for start, stop in events]


@dataclass(frozen=True)
class _Graph:
    graph: Any
    stream: Any

    def replay(self) -> None:
        with device_faults():
            self.graph.launch(self.stream)

    def kernels(self) -> tuple[Kernel, ...]:
        handle = driver.CUgraph(self.graph.graph)
        count = driver.cuGraphGetNodes(handle, 0)[-1]
        nodes = driver.cuGraphGetNodes(handle, count)[1] if count else []
        kind = driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_KERNEL
        return tuple(_kernel(n) for n in nodes if _call(driver.cuGraphNodeGetType, n) == kind)


def _kernel(node: Any) -> Kernel:
    launch = _call(driver.cuGraphKernelNodeGetParams, node)
    try:
        name = _call(driver.cuFuncGetName, launch.func).decode()
    except (DeviceError, RuntimeError):  # drivers before CUDA 12.3 do not give names
        name = f"kernel at {int(launch.func):#x}"
    grid = launch.gridDimX, launch.gridDimY, launch.gridDimZ
    return Kernel(name, grid, (launch.blockDimX, launch.blockDimY, launch.blockDimZ))


def _call(function: Callable[..., tuple[Any, Any]], *arguments: object) -> Any:
    status, answer = function(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise DeviceError(f"{function.__name__} failed with {status.name}")
    return answer
