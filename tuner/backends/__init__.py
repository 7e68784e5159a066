"""Devices and their BLAS libraries. `interface` says what the rest of the tuner needs of them."""

from pathlib import Path

from tuner.backends.interface import Backend


def open_backend(device: int | None = None, library: str | Path | None = None) -> Backend:
    """Opens a GPU, by default the current one. Raises `NoGpuError` with the reason if it cannot."""
    from tuner.backends.cuda import open_cuda

    return open_cuda(device, library)


def device_count() -> int:
    """Opens none of them. Raises `NoGpuError` if there is none."""
    from tuner.backends.cuda import working_driver

    return len(working_driver().cards)
