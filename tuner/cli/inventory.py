"""`gemm-tuner devices`."""

from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

from tuner import backends
from tuner.backends.cuda import driver as nvidia
from tuner.backends.cuda import loader
from tuner.backends.rocm import driver as amd
from tuner.backends.rocm.loader import load_choice, loaded_rocblas
from tuner.errors import NoGpuError

_CUPY_BUILDS = "cupy", "cupy-cuda12x", "cupy-cuda13x", "cupy-rocm-7-0", "cupy-rocm-7-1"
_PACKAGES = "gemm-tuner", *_CUPY_BUILDS, "nvmath-python", "cuda-bindings", "torch"


def run(library: str | None) -> None:
    """Having no GPU is an answer. Having one that cannot be used is an error."""
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            print(f"package: {package} {version(package)}")
    cards = _rocm(library) if backends.platform() == "rocm" else _cuda(library)
    if not cards:
        backends.refuse_wrong_build()
    for index, card in enumerate(cards):
        print(f"device {index}: {card}")
        print(f"  target: {backends.open_backend(index, library).target.name}")


def _cuda(library: str | None) -> list[str]:
    found = nvidia.probe()
    try:
        path = loader.load_cublas(library, found.cuda_major if found.cards else 13)
        print(f"cuBLAS:  {loader.version_of(path)} at {path}")
    except NoGpuError:
        print("cuBLAS:  not found")

    if found.broken:
        raise NoGpuError(found.trouble)
    if found.cards:
        cuda = f"{found.version // 1000}.{found.version // 10 % 100}"
        print(f"driver:  runs CUDA {cuda}, for which the extra is `{found.extra}`")
    else:
        print(f"driver:  {found.trouble}")
        print(f"ROCm:    {amd.probe().trouble or 'sees a GPU'}")
    return [f"{x.name} (sm_{x.capability}, {x.sm_count} SMs)" for x in found.cards]


def _rocm(library: str | None) -> list[str]:
    load_choice(library)
    found = amd.probe()
    if found.broken:
        raise NoGpuError(found.trouble)
    if found.cards:
        print(f"rocBLAS: {loaded_rocblas()}")
        print(f"driver:  runs ROCm 7, for which the extra is `{found.extra}`")
    else:
        print(f"driver:  {found.trouble}")
    return [f"{x.name} ({x.architecture}, {x.compute_units} CUs)" for x in found.cards]
