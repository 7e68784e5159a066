"""`gemm-tuner devices`."""

from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

from tuner import backends
from tuner.backends.cuda import driver, loader
from tuner.errors import NoGpuError

_PACKAGES = "gemm-tuner", "cupy-cuda12x", "cupy-cuda13x", "nvmath-python", "cuda-bindings", "torch"


def run(cublas: str | None) -> None:
    """Having no GPU is an answer. Having one that cannot be used is an error."""
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            print(f"package: {package} {version(package)}")

    found = driver.probe()
    try:
        path = loader.load_cublas(cublas, found.cuda_major if found.cards else 13)
        print(f"cuBLAS:  {loader.version_of(path)} at {path}")
    except NoGpuError:
        print("cuBLAS:  not found")

    if found.broken:
        raise NoGpuError(found.trouble)
    if not found.cards:
        print(f"driver:  {found.trouble}")
        return
    cuda = f"{found.version // 1000}.{found.version // 10 % 100}"
    print(f"driver:  runs CUDA {cuda}, for which the extra is `{found.extra}`")
    for index, card in enumerate(found.cards):
        print(f"device {index}: {card.name} (sm_{card.capability}, {card.sm_count} SMs)")
        print(f"  target: {backends.open_backend(index, cublas).target.name}")
