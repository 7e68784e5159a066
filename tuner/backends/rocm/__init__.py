"""AMD GPUs, through CuPy, rocBLAS and hipBLASLt.

The manuals and headers of ROCm 7.2 state most of what this relies on. These assumptions come from
AMD's source, or from an interface that AMD calls beta. Each is followed by what covers for it.

- `rocblas_gemm_ex_get_solutions` lists indices, and reads no matrix. An error or an empty list
  leaves the default, and generated code never calls it.
- In that list negative indices are real, and zeros are padding. Each is checked like any plan.
- rocBLAS refuses an index that cannot run a problem. Tuning checks it at that size, or at an
  interval's witnesses, and a refusal at run time takes the default.
- `rocblas_set_workspace` only notes the address, and one byte keeps rocBLAS from allocating. An
  error from it is returned.
- With a large count, hipBLASLt's heuristic goes on to list every solution. Else fewer are tried.
- `hipblasLtMatmul` need not check a solution, so `matmulIsAlgoSupported` is asked at each count.
- `getAlgosFromIndex` may succeed and find nothing, and Python can pass a `std::vector` as three
  pointers. It must give the one solution that was asked for, or the default runs.
- Setting a scale's pointer selects the solutions that scale, and looking one up reads no pointer.
  The checks use scales that are not 1.
- GELU is the tanh form, FP8 outputs saturate, and 16-bit ones round to nearest. The checks reject
  any solution that differs.
- A handle's memory cannot serve two streams at once, so each has its own, for the whole process.
- `hipblasLtCreate` ends the process with no GPU, or in a capture. Both are ruled out first.
- rocBLAS aborts on a card for which it has no kernels, so its first product runs in a worker.
- hipBLASLt has no complex types, and no kernels for gfx906 and older or gfx10. It is not asked
  about those, nor about the other kind of FP8.
- `hipblasLtGetVersion` gives 100000 * major + 100 * minor + patch, and a commit fits 256 bytes.
  Both languages read it alike, so targets match in any case.

Timing has events around plain launches, which are queued while a kernel holds the stream. If the
GPU began early, it is taken again with a longer hold. So the GPU's own gap between launches counts,
and the card may not reach its power limit. Cold weights rotate through twice the Infinity Cache.
MI200 reads fp16 subnormals as 0, so there random data gets more tolerance.
"""

import os
import shutil
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

from tuner.backends.interface import Backend
from tuner.backends.rocm import driver
from tuner.backends.rocm.loader import load_choice, loaded_rocblas
from tuner.core.errors import InputError, NoGpuError, PlanError
from tuner.core.plans.launch import Kernel
from tuner.core.target import Target

# HIP reports only L2. Behind it lies the Infinity Cache, which is at most this large.
_LAST_CACHE_BYTES = {"gfx94": 256 << 20, "gfx95": 256 << 20, "gfx1": 128 << 20}


class NoCompiler:
    """Generated kernels are CUDA, and none is for so low an architecture."""

    architecture = 0

    def start(self, kernels: Iterable[Kernel]) -> None:
        pass

    look_ahead = cancel = start

    def load(self, kernel: Kernel) -> NoReturn:
        raise PlanError("generated kernels do not run on ROCm")


def working_driver() -> driver.AmdDriver:
    found = driver.probe()
    if not found.cards:
        raise NoGpuError(found.trouble)
    return found


def open_backend(
    device: int | None, library: str | Path | None, alone: bool, _lean: bool
) -> Backend:
    load_choice(library)
    cards = working_driver().cards
    if device is not None and not 0 <= device < len(cards):
        raise InputError(f"there is no device {device}; use 0 to {len(cards) - 1}")
    if not find_spec("cupy"):
        raise NoGpuError("cupy is not installed; install gemm-tuner with its `rocm` extra")
    _find_hipcc()
    try:
        import cupy

        if alone:
            cupy.cuda.runtime.setDevice(device)
        index = cupy.cuda.runtime.getDevice() if device is None else device
        return _open(index, cards[index])
    except (ImportError, RuntimeError) as error:
        advice = "it needs the whole of ROCm 7, with its `lib` folder on LD_LIBRARY_PATH"
        raise NoGpuError(f"CuPy cannot use the GPU: {error}\n{advice}") from error


def _find_hipcc() -> None:
    """CuPy runs it by name, to learn where the headers are. An install may not be on the PATH."""
    if shutil.which("hipcc"):
        return
    folders = (root / "bin" for root in driver.roots())
    if not (folder := next((x for x in folders if shutil.which("hipcc", path=x)), None)):
        raise NoGpuError("CuPy needs hipcc to compile kernels; put ROCm's `bin` folder on the PATH")
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(folder)])


@cache
def _open(index: int, card: driver.AmdGpu) -> Backend:
    from tuner.backends.probes import CupyProbes
    from tuner.backends.rocm.blas import RocmBlas
    from tuner.backends.rocm.device import RocmDevice

    caches = (size for x, size in _LAST_CACHE_BYTES.items() if card.architecture.startswith(x))
    device = RocmDevice(index, max([card.l2_bytes, *caches]))
    try:
        with device.current():
            path = loaded_rocblas() or Path(driver.ROCBLAS)
            blas = RocmBlas(path, card.architecture, device.stream)
    except (AttributeError, PlanError) as error:
        raise NoGpuError(f"ROCm's libraries cannot be used: {error}") from error
    target = Target(
        device=card.name,
        architecture=card.architecture,
        sm_count=card.compute_units,
        library="rocBLAS",
        version=blas.version,
    )
    # The fp64 reference counts on each step being rounded, which HIP's intrinsics do not ensure.
    probes = CupyProbes(device.cupy_stream, card.compute_units, ("-ffp-contract=off",))
    return Backend(target, device, probes, blas, NoCompiler())
