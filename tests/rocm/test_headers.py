"""One set of generated files, with a target of each vendor, under each vendor's headers."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests import cpp
from tests.rocm.test_solutions import LT_BEST, TARGET
from tests.standins.gpu import TARGET as NVIDIA
from tests.standins.library import FAST
from tests.standins.results import make_result
from tuner.config import load_config
from tuner.results.store import Store

CONFIG = "[{name: up, in_features: 2, out_features: 3, tokens: [1], dtype: fp32}]"
# The same program for both vendors. The stand-ins take host memory.
PROGRAM = """
    #include <cstdio>
    #include "gemm_tuned.hpp"
    #include "model.hpp"
    int ENTRY() {
      alignas(256) float x[] = {1, 2}, w[] = {1, 0, 0, 1, 1, 1}, y[3] = {};
      gemm_tuned::Context ctx(nullptr, model::tables, model::kernels);
      std::printf("%s\\n", ctx.match().table->target.library);
      if (!ctx.linear(model::up, 1, x, w, y) || y[2] != 3) return 1;
      ctx.set_mode(gemm_tuned::Mode::off);
      return !ctx.linear(model::up, 1, x, w, y);
    }
"""
ON_AMD = ["rocBLAS", "ran hipblaslt 0", "ran rocblas 0"]


@pytest.fixture
def project(tmp_path, command):
    """NVIDIA's default is wrong, which says nothing of AMD's."""
    (tmp_path / "model.yaml").write_text(CONFIG)
    (tmp_path / "app.cpp").write_text(PROGRAM)
    (call,) = load_config(tmp_path / "model.yaml").calls
    store = Store(tmp_path / "generated")
    store.save(NVIDIA, make_result(call.problem, FAST, default_is_wrong=True))
    store.save(TARGET, make_result(call.problem, LT_BEST))
    assert command("render", "model.yaml").code == 0
    return tmp_path


def test_each_build_sees_only_its_own_vendors_headers(project):
    def included(*flags):
        source = "-I", project / "generated", project / "app.cpp"
        paths = cpp.run("g++", "-std=c++17", "-M", *flags, *source).split()
        return {Path(path).name for path in paths}

    cuda = cpp.toolkit(13).compile_flags
    on_amd, on_nvidia = included(*cpp.hip_flags(), *cuda), included(*cuda, *cpp.hip_flags()[1:])
    assert "rocblas.h" in on_amd and not [x for x in on_amd if x.startswith(("cuda", "cublas"))]
    assert "cublasLt.h" in on_nvidia and not [x for x in on_nvidia if x.startswith(("hip", "roc"))]


def test_one_program_can_hold_both_launchers(project, standin, standin_cuda):
    cuda, flags = replace(cpp.toolkit(13), libraries=[standin_cuda]), ["-I", project / "generated"]
    for entry, vendor in (("amd", cpp.hip_flags()), ("nvidia", cuda.compile_flags)):
        output = "-o", project / f"{entry}.o"
        cpp.gxx(*flags, *vendor, f"-DENTRY={entry}", "-c", project / "app.cpp", *output)
    (project / "main.cpp").write_text(
        '#include "model_kernels.cu"\nint amd(), nvidia();\n'
        "int main() { return amd() || nvidia(); }"
    )
    objects = project / "main.cpp", project / "amd.o", project / "nvidia.o"
    libraries = *cuda.link_flags, *cpp.hip_link_flags(standin.libraries)
    cpp.gxx(*flags, *objects, "-o", project / "app", *libraries)
    lines = cpp.run(project / "app", STANDIN_TRACE=1).splitlines()
    assert lines == [*ON_AMD, "cuBLAS", "ran lt 66 18 1 0 0 1 0 0 3", "ran lt 21 5 1 0 0 0 0 0 0"]


@pytest.mark.parametrize("name", ["llama3_8b", "awq_layer"])
def test_the_committed_files_compile_under_hip(tmp_path, name):
    (tmp_path / "twice.cpp").write_text(
        '#include "gemm_tuned.hpp"\n' * 2 + f'#include "{name}_kernels.cu"\n'
    )
    flags = *cpp.hip_flags(), "-O2", "-I", cpp.ROOT / "generated"
    cpp.gxx(*flags, "-c", tmp_path / "twice.cpp", "-o", tmp_path / "twice.o")


def test_the_cmake_module_builds_and_tunes_for_rocm(project, standin):
    flags = ";".join(map(str, cpp.hip_flags()))
    for package, target, library in (
        ("hip", "hip::host", "libamdhip64.so.7"),
        ("rocblas", "roc::rocblas", "librocblas.so.5"),
        ("hipblaslt", "roc::hipblaslt", "libhipblaslt.so.1"),
    ):
        (folder := project / f"rocm/lib/cmake/{package}").mkdir(parents=True)
        (folder / f"{package}-config.cmake").write_text(
            f"add_library({target} SHARED IMPORTED)\nset_target_properties({target} PROPERTIES "
            f'IMPORTED_LOCATION "{standin.libraries / library}" '
            f'INTERFACE_COMPILE_OPTIONS "{flags if package == "hip" else ""}")'
        )
    (project / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(app CXX)\n"
        f'include("{cpp.ROOT}/templates/cmake/GemmTuner.cmake")\nadd_executable(app app.cpp)\n'
        "target_compile_definitions(app PRIVATE ENTRY=main)\n"
        "gemm_tuner_add(app CONFIGS model.yaml ROCM TUNE_FLAGS --retune)"
    )
    cmake = cpp.need(shutil.which("cmake", path=Path(sys.executable).parent), "cmake")
    machine, build = standin.having(ROCM_PATH=project / "rocm"), project / "build"
    machine.run(
        cmake, "-S", project, "-B", build, f"-DGEMM_TUNER_COMMAND={sys.executable};-m;tuner"
    )
    machine.run(cmake, "--build", build)
    assert cpp.run(build / "app", STANDIN_TRACE=1).splitlines() == ON_AMD
    machine.run(cmake, "--build", build, "--target", "tune")
    assert "rocBLAS solution -12" in (project / "generated/model.hpp").read_text()
