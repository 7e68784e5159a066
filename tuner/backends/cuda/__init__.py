"""NVIDIA GPUs, through CuPy, cuBLAS and cuBLASLt."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tuner.backends.cuda import driver
from tuner.backends.cuda.loader import load_cublas, refuse_if_newer
from tuner.backends.interface import Backend
from tuner.core.errors import InputError, NoGpuError
from tuner.core.target import Target


def working_driver() -> driver.Driver:
    found = driver.probe()
    if not found.cards:
        raise NoGpuError(found.trouble)
    return found


def open_backend(
    device: int | None, library: str | Path | None, alone: bool, lean: bool
) -> Backend:
    found = working_driver()
    if device is not None and not 0 <= device < len(found.cards):
        raise InputError(f"there is no device {device}; use 0 to {len(found.cards) - 1}")
    for module in ("cupy", "nvmath"):
        if not find_spec(module):
            advice = f"install gemm-tuner with its `{found.extra}` extra"
            raise NoGpuError(f"{module} is not installed; {advice}")

    # Importing CuPy or nvmath may load a cuBLAS of their own choice, so ours goes first.
    path = load_cublas(library, found.cuda_major, found.version // 1000)
    try:
        import cupy

        from tuner.backends.cuda.compiler import nvrtc_major

        refuse_if_newer("the NVRTC that was loaded", nvrtc_major(), found.version // 1000)
        if alone:
            cupy.cuda.runtime.setDevice(device)
        return _open(cupy.cuda.runtime.getDevice() if device is None else device, path, lean)
    except (ImportError, RuntimeError) as error:
        advice = f"this driver needs gemm-tuner's `{found.extra}` extra"
        raise NoGpuError(f"CuPy cannot use the GPU: {error}; {advice}") from error


@cache
def _open(index: int, library: Path, lean: bool) -> Backend:
    from tuner.backends.cuda.blas import Cublas
    from tuner.backends.cuda.compiler import Nvrtc
    from tuner.backends.cuda.device import CudaDevice
    from tuner.backends.probes import CupyProbes

    device = CudaDevice(index)
    with device.current():
        blas = Cublas(library, device.capability, device.stream, lean)
    target = Target(
        device=device.name,
        architecture=f"sm_{device.capability}",
        sm_count=device.sm_count,
        library="cuBLAS",
        version=blas.version,
    )
    probes = CupyProbes(device.cupy_stream, device.sm_count)
    return Backend(target, device, probes, blas, Nvrtc(device.capability))
