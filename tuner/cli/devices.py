"""`gemm-tuner devices`."""

from contextlib import closing, suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, version

from tuner import backends
from tuner.backends.cuda import driver as nvidia
from tuner.backends.cuda import loader
from tuner.backends.rocm import driver as amd
from tuner.backends.rocm.loader import load_choice, loaded_rocblas
from tuner.cli.common.options import Cublas
from tuner.core.errors import NoGpuError, TunerError
from tuner.core.problem import Problem
from tuner.core.results.result import Effort
from tuner.core.target import Conditions
from tuner.tuning.job import Job
from tuner.workers.process import ProcessWorker

_CUPY_BUILDS = "cupy", "cupy-cuda12x", "cupy-cuda13x", "cupy-rocm-7-0", "cupy-rocm-7-1"
_PACKAGES = "gemm-tuner", *_CUPY_BUILDS, "nvmath-python", "cuda-bindings", "torch"
_TRIAL_S = 1.0


def run(library: Cublas = None) -> None:
    """Having no GPU is an answer. Having one that cannot be used is an error."""
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            print(f"package: {package} {version(package)}")
    is_rocm = backends.platform() == "rocm"
    cards = _rocm(library) if is_rocm else _cuda(library)
    if not cards:
        backends.refuse_wrong_build()
    for index, card in enumerate(cards):
        print(f"device {index}: {card}")
        if is_rocm:
            _try_out(index, library)
        else:
            print(f"  target: {backends.open_backend(index, library, True).target.name}")


def _try_out(index: int, library: str | None) -> None:
    """rocBLAS loads on any card, and aborts at the first product if it lacks the kernels."""
    key = Problem.of(64, 16, 64), Conditions(cache="warm")
    opener = partial(backends.open_backend, index, library, True)
    with closing(ProcessWorker(f"device {index}", opener)) as worker:
        print(f"  target: {worker.start().target.name}", flush=True)
        try:
            worker.run(Job(key, "trial", Effort.QUICK, budget=_TRIAL_S))
        except TunerError as error:
            raise NoGpuError(f"a small product failed on device {index}: {error}") from error
    print("  trial:  a small product was tuned and checked")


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
