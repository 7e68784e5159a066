"""Devices and their BLAS libraries. `interface` says what the rest of the tuner needs of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any, SupportsIndex

from tuner.backends.interface import Backend
from tuner.core.errors import InputError, NoGpuError

# Each is a package with `open_backend`, `working_driver` and `driver.probe`.
_VENDORS = {"cuda": "NVIDIA", "rocm": "AMD"}


def open_backend(
    device: int | None = None,
    library: str | Path | None = None,
    alone: bool = False,
    lean: bool = False,
) -> Backend:
    """Opens a GPU, by default the current one. Raises `NoGpuError` with the reason if it cannot.

    A process that uses this GPU `alone` has it made current for good. Otherwise each use ends by
    going back to the earlier one, which opens a context there. A `lean` backend makes no handle for
    `cublasGemmEx` until a call needs one, which saves 64 MiB; that call must not be in a capture.
    """
    if not isinstance(device, SupportsIndex | None):
        raise InputError(f"device must be a GPU's index, not {device!r}")
    if not isinstance(library, str | PathLike | None):
        raise InputError(f"cublas must be a path, torch or cupy, not {library!r}")
    with _own_package() as package:
        backend: Backend = package.open_backend(device, library, alone, lean)
    return backend


def device_count() -> int:
    """Counts the GPUs without opening any. Raises `NoGpuError` if there is none."""
    with _own_package() as package:
        return len(package.working_driver().cards)


def platform() -> str:
    """Returns CuPy's platform, or with no CuPy the GPU's, so that advice fits the machine."""
    present = (name for name in _VENDORS if (found := _probe(name)).cards or found.broken)
    return _cupy_platform() or next(present, "cuda")


def refuse_wrong_build() -> None:
    """Raises `NoGpuError` if the only GPUs are those of a vendor that CuPy was not built for."""
    own = platform()
    for name, vendor in _VENDORS.items():
        if name != own and (found := _probe(name)).cards and not _probe(own).cards:
            advice = f"uninstall it, and install gemm-tuner with its `{found.extra}` extra"
            raise NoGpuError(f"this build of CuPy cannot use an {vendor} GPU; {advice}")


@contextmanager
def _own_package() -> Iterator[Any]:
    try:
        yield import_module(f"{__name__}.{platform()}")
    except NoGpuError:
        refuse_wrong_build()
        raise


def _probe(name: str) -> Any:
    return import_module(f"{__name__}.{name}.driver").probe()


@cache
def _cupy_platform() -> str | None:
    """Reads what CuPy's runtime links, since importing it would load a BLAS too early."""
    spec = find_spec("cupy_backends")
    for folder in (spec and spec.submodule_search_locations) or ():
        for module in Path(folder).glob("cuda/api/runtime.*so"):
            return "rocm" if b"libamdhip64.so" in module.read_bytes() else "cuda"
    return None
