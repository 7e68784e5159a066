"""Where a call's workspace comes from."""

import threading
from typing import Protocol

from tuner.backends.interface import Backend, Span
from tuner.core.errors import TunerError
from tuner.runtime.streams import PER_THREAD


class Workspaces(Protocol):
    def address(self, stream: int, size: int) -> int:
        """Returns memory for the next launch on that stream, which uses so many bytes of it."""

    def close(self) -> None: ...


class StreamWorkspaces:
    """Calls on two streams may overlap, so each stream has one, large enough for any call."""

    def __init__(self, backend: Backend, size: int) -> None:
        self._device, self._blas, self._size = backend.device, backend.blas, size
        self._spans: dict[tuple[int, int], Span] = {}

    def address(self, stream: int, size: int) -> int:
        key = stream, threading.get_native_id() if stream == PER_THREAD else 0
        if key not in self._spans:
            self._blas.open_stream(stream)
            try:
                self._spans[key] = self._device.allocate(self._size)
            except MemoryError as error:
                raise TunerError(f"no workspace for this stream: {error}") from error
        return self._spans[key].address

    def close(self) -> None:
        while self._spans:
            self._device.free(self._spans.popitem()[1])
