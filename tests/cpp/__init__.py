"""Compiles C++ against each CUDA and ROCm that is at hand: fetched by `make`, or installed."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
from filelock import FileLock

from tuner.backends.rocm.driver import LIBRARIES
from tuner.core.files import digest

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
SANITIZED = ["-fsanitize=address,undefined", "-fno-sanitize-recover"]
STRICT = ["-std=c++17", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-pthread"]
IN_PARALLEL = ["--split-compile=0", "--threads=0"]  # as the CMake module has nvcc compile


def need(thing, what):
    if not thing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return thing


def need_extra(module):
    """For the top of a test file."""
    if not find_spec(module) and not os.environ.get("CI"):
        pytest.skip(f"needs {module}: make test EXTRAS='hf ray peers'", allow_module_level=True)
    return import_module(module)


@dataclass(frozen=True)
class Toolkit:
    major: int
    includes: list[Path]
    libraries: list[Path]

    @property
    def compile_flags(self):
        return [flag for folder in self.includes for flag in ("-isystem", folder)]

    @property
    def link_flags(self):
        folders = [f"{flag}{x}" for x in self.libraries for flag in ("-L", "-Wl,-rpath,")]
        names = ("cublas", "cublasLt", "cudart")
        return [*folders, *(f"-l:lib{name}.so.{self.major}" for name in names)]


def toolkit(major):
    wheels = ROOT / f"build/cuda{major}/nvidia"
    if includes := sorted(wheels.glob("*/include")):
        return Toolkit(major, includes, sorted(wheels.glob("*/lib")))
    home = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    installed = (home / f"lib64/libcublas.so.{major}").exists()
    need(installed, f"cuBLAS {major}'s headers, which `make test` fetches")
    return Toolkit(major, [home / "include"], [home / "lib64"])


def hip_flags():
    """For g++. An installed ROCm goes first, since its libraries are the ones that would run."""
    roots = os.environ.get("ROCM_PATH", "/opt/rocm"), ROOT / "build/rocm/usr", "/usr"
    found = [x for root in roots if (x := Path(root, "include", "hipblaslt")).is_dir()]
    include = need(found, "ROCm's headers: install ROCm 7, or run `make rocm-headers`")[0].parent
    return ["-D__HIP_PLATFORM_AMD__", *["-isystem", include] * (include != Path("/usr/include"))]


def hip_link_flags(folder):
    return ["-L", folder, f"-Wl,-rpath,{folder}", *(f"-l:{name}" for name in LIBRARIES)]


def run(*command, **environment):
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_module(name, *arguments, **environment):
    """For a module that imports PyTorch, which is far quicker with no collection of garbage."""
    program = f"import gc, runpy; gc.disable(); runpy.run_module({name!r}); gc.freeze()"
    paths = {"PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
    return run(sys.executable, "-c", program, *arguments, **paths | environment)


def gxx(*arguments):
    run(need(shutil.which("g++"), "g++"), *STRICT, *arguments)


def once(name, build):
    """A folder that `build` fills once in a test run, for all of the run's processes."""
    folder = Path(os.environ["TESTS_BUILD"], name)
    with FileLock(f"{folder}.lock"):
        if not (folder / "ready").exists():
            folder.mkdir(exist_ok=True)
            build(folder)
            (folder / "ready").touch()
    return folder


def build_drive(folder, flags, link_flags, *kernels):
    """drive.cpp, on the `model` in a folder. `kernels` are the sources or objects that have its."""

    def compile_in(shared):
        shutil.copy(folder / "gemm_tuned.hpp", shared)
        gxx(*flags, "-I", shared, "-c", HERE / "drive.cpp", "-o", shared / "drive.o")

    name = digest(f"{flags}{(folder / 'gemm_tuned.hpp').read_text()}")
    own = *["-DKERNELS"] * bool(kernels), "-I", folder, HERE / "driven.cpp"
    program = folder / f"drive-{name}"
    gxx(*flags, once(name, compile_in) / "drive.o", *own, *kernels, "-o", program, *link_flags)
    return program


def cuda_tool(name, *arguments):
    fetched = [*ROOT.glob(f"build/cuda13/nvidia/*/bin/{name}")]
    found = fetched[0] if fetched else shutil.which(name)
    return run(need(found, f"{name}, which `make test` fetches"), *arguments)


def nvcc(*arguments):
    cuda_tool("nvcc", "-std=c++17", "--Werror=all-warnings", *arguments)


def outcomes(output):
    """Reads what drive.cpp printed: (layer, status, right or wrong, explanation, what ran)."""
    rows, ran = [], None
    for line in output.splitlines():
        if line.startswith("ran "):
            ran = line.removeprefix("ran ")
        else:
            rows.append((*line.split(" | "), ran))
            ran = None
    return rows
