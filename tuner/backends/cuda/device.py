"""Graphs and events on an NVIDIA GPU."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import cupy
from cuda.bindings import driver
from cupy.cuda import runtime

from tuner.backends.cuda.tenants import process_count
from tuner.backends.device import CupyDevice
from tuner.backends.faults import CUPY_ERRORS, device_faults
from tuner.backends.interface import Recording
from tuner.core.errors import DeviceError, PlanError
from tuner.core.results.result import Trace


class CudaDevice(CupyDevice):
    def __init__(self, index: int) -> None:
        super().__init__(index)
        properties = runtime.getDeviceProperties(index)
        self.name: str = properties["name"].decode()
        self.capability: int = 10 * properties["major"] + properties["minor"]
        self.sm_count: int = properties["multiProcessorCount"]
        self.l2_bytes: int = properties["l2CacheSize"]
        self._events: list[Any] = []

    def is_shared(self) -> bool:
        return process_count(runtime.deviceGetPCIBusId(self.index)) > 1

    @contextmanager
    def beside_captures(self) -> Iterator[None]:
        relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        mode = _call(driver.cuThreadExchangeStreamCaptureMode, relaxed)
        try:
            yield
        finally:
            _call(driver.cuThreadExchangeStreamCaptureMode, mode)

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
            return _Graph(self.cupy_stream.end_capture(), self)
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


class _Graph:
    def __init__(self, graph: Any, device: CudaDevice) -> None:
        self.graph, self._device = graph, device

    def __del__(self) -> None:
        """After a `GemmTest`, Python may collect this while the program captures a graph."""
        with suppress(DeviceError), self._device.beside_captures():
            del self.graph

    def replay(self) -> None:
        with device_faults():
            self.graph.launch(self._device.cupy_stream)

    def kernels(self) -> tuple[Trace, ...]:
        handle = driver.CUgraph(self.graph.graph)
        count = driver.cuGraphGetNodes(handle, 0)[-1]
        nodes = driver.cuGraphGetNodes(handle, count)[1] if count else []
        kind = driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_KERNEL
        return tuple(_kernel(n) for n in nodes if _call(driver.cuGraphNodeGetType, n) == kind)


def _kernel(node: Any) -> Trace:
    launch = _call(driver.cuGraphKernelNodeGetParams, node)
    try:
        name = _call(driver.cuFuncGetName, launch.func).decode()
    except (DeviceError, RuntimeError):  # drivers before CUDA 12.3 do not give names
        name = f"kernel at {int(launch.func):#x}"
    grid = launch.gridDimX, launch.gridDimY, launch.gridDimZ
    return Trace(name, grid, (launch.blockDimX, launch.blockDimY, launch.blockDimZ))


def _call(function: Callable[..., tuple[Any, Any]], *arguments: object) -> Any:
    status, answer = function(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise DeviceError(f"{function.__name__} failed with {status.name}")
    return answer
