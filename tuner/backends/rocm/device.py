"""Timing on an AMD GPU, with plain events, since CuPy's graphs are untested there.

Python takes longer over a launch than a small kernel runs. So a kernel that only spins holds the
stream while the host queues a recording, which then runs back to back, as a graph would.
"""

import ctypes
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import cupy

from tuner.backends.device import CupyDevice
from tuner.backends.faults import device_faults
from tuner.backends.interface import Recording
from tuner.backends.rocm import abi, driver
from tuner.core.results.result import Trace

# It counts, since not every architecture gives a kernel a clock that is safe to wait on. It
# stores what it computes, since a compiler may drop an idle loop, even one over a volatile.
_HOLD = """
extern "C" __global__ void hold(long long steps, unsigned* sink) {
  unsigned x = 1;
  for (long long i = 0; i < steps; ++i) x = (x ^ (x >> 7)) * 0x9e3779b9u;
  *sink = x;
}
"""
_CALIBRATION_STEPS = 1 << 17
_MARGIN_US, _MAX_HOLD_US = 50, 100_000
_ATTEMPTS = 4


class _Launches:
    def __init__(self, launch: Callable[[], object]) -> None:
        self._launch, self.host_us = launch, 0.0

    def replay(self) -> None:
        start = time.perf_counter()
        self._launch()
        self.host_us = 1e6 * (time.perf_counter() - start)

    def kernels(self) -> tuple[Trace, ...]:
        return ()


class RocmDevice(CupyDevice):
    def __init__(self, index: int, l2_bytes: int) -> None:
        super().__init__(index)
        self.l2_bytes, self._hip = l2_bytes, abi.functions(driver.HIP, abi.HIP_FUNCTIONS)
        with self.current():
            self._start, self._stop = cupy.cuda.Event(), cupy.cuda.Event()
            self._sink = self.allocate(4)
        self._hold_kernel = cupy.RawKernel(_HOLD, "hold")

    def is_shared(self) -> bool:
        return False

    @contextmanager
    def beside_captures(self) -> Iterator[None]:
        mode = ctypes.c_int(abi.hipStreamCaptureModeRelaxed)
        self._hip["hipThreadExchangeStreamCaptureMode"](ctypes.byref(mode))
        try:
            yield
        finally:
            self._hip["hipThreadExchangeStreamCaptureMode"](ctypes.byref(mode))

    def record(self, launch: Callable[[], object]) -> Recording:
        """Runs the launches once, so that a refusal or a fault comes now."""
        recording = _Launches(launch)
        try:
            recording.replay()
        finally:
            with device_faults():
                self.cupy_stream.synchronize()
        return recording

    def time(
        self, recordings: Sequence[Recording], lead_in: Callable[[Recording], object]
    ) -> list[float]:
        with device_faults():
            return [self._time(recording, lead_in) for recording in recordings]

    def _time(self, recording: Any, lead_in: Callable[[Recording], object]) -> float:
        """A library that waits for the GPU outlasts every hold, and its gaps then count."""
        for attempt in range(_ATTEMPTS):
            hold_us = min((1.5 * recording.host_us + _MARGIN_US) * 2**attempt, _MAX_HOLD_US)
            steps = round(hold_us * self._steps_per_us)
            lead_in(recording)
            self._hold(steps)
            microseconds, began_early = self._between_events(recording.replay)
            if not began_early:
                break
        return microseconds

    def _between_events(self, launch: Callable[[], object]) -> tuple[float, bool]:
        """Returns the time, and whether the GPU began early and so may have waited for the host."""
        self._start.record(self.cupy_stream)
        launch()
        self._stop.record(self.cupy_stream)
        began_early = self._start.done
        self.cupy_stream.synchronize()
        return 1000 * cupy.cuda.get_elapsed_time(self._start, self._stop), began_early

    def _hold(self, steps: int) -> None:
        with self.cupy_stream:
            self._hold_kernel((1,), (1,), (steps, self._sink.address))

    @cached_property
    def _steps_per_us(self) -> float:
        times = (self._between_events(lambda: self._hold(_CALIBRATION_STEPS))[0] for _ in range(3))
        return _CALIBRATION_STEPS / min(times)
