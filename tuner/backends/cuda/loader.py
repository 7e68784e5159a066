"""Chooses and loads the cuBLAS to tune. A result holds only for the version that measured it."""

import ctypes
import os
import re
import shutil
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from tuner.backends.mapped import mapped_libraries
from tuner.core.errors import InputError, NoGpuError

_MAJORS = (13, 12)
# Where a toolkit, a conda environment or a wheel keeps its libraries.
_LIBRARY_FOLDERS = (".", "lib64", "lib", "targets/*/lib", "lib/*-linux-gnu")


def load_cublas(choice: str | Path | None, newest_major: int, driver_major: int = 99) -> Path:
    """Loads cuBLAS and cuBLASLt for the whole process, and returns the path of the former.

    `choice` is a library, its folder, a toolkit, `torch` or `cupy`. With none, the order is: the
    one that this process has loaded, an installed toolkit's, then a downloaded one.
    """
    if choice in ("torch", "cupy"):
        choice = _loaded_by(str(choice))
    wanted = _chosen(Path(choice)) if choice else None
    loaded = _loaded()
    if wanted and loaded and wanted.parent != loaded.parent:
        raise InputError(
            f"cannot load {wanted}: this process already uses {loaded}. "
            "Choose the library before importing PyTorch or CuPy"
        )
    path = wanted or loaded or find_default(newest_major)
    if not path:
        raise NoGpuError("cuBLAS was not found; install a CUDA toolkit, or name one with --cublas")
    refuse_if_newer(f"the cuBLAS at {path}", int(path.name.split(".")[2]), driver_major)
    try:
        # cuBLAS needs cuBLASLt, and would take the first on the search path.
        for library in (_lt_beside(path), path):
            ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
    except OSError as error:
        raise InputError(f"cannot load cuBLAS from {path.parent}: {error}") from error
    return path


def refuse_if_newer(what: str, major: int, driver_major: int) -> None:
    if major > driver_major:
        raise NoGpuError(
            f"{what} is for CUDA {major}, but the driver runs only CUDA {driver_major}. Update the "
            f"driver, or install gemm-tuner's `cuda{driver_major}` extra in one command with any "
            "others, in a new environment"
        )


def find_default(newest_major: int) -> Path | None:
    majors = [major for major in _MAJORS if major <= newest_major]
    return next((path for root in _roots() if (path := _inside(root, majors))), None)


def version_of(path: Path) -> str:
    """Reads the version with no GPU. cuBLAS reports 13.1.0 as 130100."""
    get_version = ctypes.CDLL(str(_lt_beside(path))).cublasLtGetVersion
    get_version.restype = ctypes.c_size_t
    number = get_version()
    return f"{number // 10000}.{number // 100 % 100}.{number % 100}"


def _roots() -> Iterator[Path]:
    """Yields where an application's cuBLAS is likeliest to be, then where pip puts one."""
    for variable in ("CUDA_HOME", "CUDA_PATH", "LD_LIBRARY_PATH"):
        yield from (Path(part) for part in os.environ.get(variable, "").split(":") if part)
    if nvcc := shutil.which("nvcc"):
        yield Path(nvcc).resolve().parent.parent
    yield from (Path("/usr/local/cuda"), Path("/opt/cuda"), Path("/usr"), Path(sys.prefix))
    for package in ("cu13", "cublas"):
        yield from (Path(folder, "nvidia", package) for folder in sys.path)


def _inside(root: Path, majors: list[int]) -> Path | None:
    for major in majors:
        for folder in _LIBRARY_FOLDERS:
            for path in sorted(root.glob(f"{folder}/libcublas.so.{major}")):
                return path.resolve()
    return None


def _chosen(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"cannot load cuBLAS: {path} does not exist")
    found = _inside(path, list(_MAJORS)) if path.is_dir() else _cublas_beside(path.resolve())
    if not found:
        raise InputError(f"{path} is not cuBLAS 12 or 13; name libcublas.so or its folder")
    return found


def _cublas_beside(library: Path) -> Path | None:
    """Finds libcublas from itself or libcublasLt. PyPI and toolkits put the major in the name."""
    match = re.fullmatch(r"libcublas(?:Lt)?(\.so\.(\d+).*)", library.name)
    if not match or int(match[2]) not in _MAJORS:
        return None
    return library.with_name(f"libcublas{match[1]}")


def _lt_beside(cublas: Path) -> Path:
    return cublas.with_name(cublas.name.replace("libcublas", "libcublasLt"))


def _loaded() -> Path | None:
    paths = mapped_libraries("libcublas")
    return next((cublas for path in paths if (cublas := _cublas_beside(path))), None)


def _loaded_by(package: str) -> Path:
    """PyTorch and CuPy each load a cuBLAS when they are imported."""
    try:
        import_module(package)
    except ImportError as error:
        reason = f"cannot use the cuBLAS of {package}: {error}"
        raise InputError(
            f"{reason}; install gemm-tuner in its environment, and run there"
        ) from error
    if not (path := _loaded()):
        raise InputError(f"this build of {package} does not load cuBLAS 12 or 13")
    return path
