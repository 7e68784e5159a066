"""The CMake module in a project of the user's, and in the examples."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests import cpp

PROJECT = """
    cmake_minimum_required(VERSION 3.20)
    project(app CXX)
    execute_process(COMMAND ${GEMM_TUNER_COMMAND} --cmake-module
                    OUTPUT_VARIABLE module OUTPUT_STRIP_TRAILING_WHITESPACE)
    include("${module}")
    add_executable(app app.cpp)
    target_link_libraries(app m)
    gemm_tuner_add(app CONFIGS model.yaml NO_KERNELS TUNE_FLAGS --effort quick)
"""
PROGRAM = """
    #include <cstdio>
    #include "model.hpp"
    int main() {
      int tables = 0;
      for ([[maybe_unused]] const auto& table : model::tables) ++tables;
      std::printf("%d outputs, %d tables", static_cast<int>(model::up.out_features), tables);
    }
"""
CONFIG = "[{name: up, in_features: 768, out_features: 3072, tokens: 512, dtype: fp16}]"


def write_recipe(folder, results=None):
    """A project whose CMakeLists.txt is the one in docs/cpp.md, to the letter."""
    folder.mkdir()
    recipe = re.search(r"```cmake\n(.*?)```", (cpp.ROOT / "docs/cpp.md").read_text(), re.S)[1]
    (folder / "CMakeLists.txt").write_text(recipe)
    layer = "- {name: qkv, in_features: 2048, out_features: 128, tokens: 16, dtype: bf16}"
    (folder / "my_model.yaml").write_text(layer)
    shutil.copy(cpp.HERE / "recipe.cpp", folder / "main.cpp")
    if results:
        shutil.copytree(results, folder / "generated/results")
    return folder


@pytest.fixture
def cmake(cuda_home, tmp_path):
    """Its `gemm-tuner` is the real one, but for `tune`, which it only writes down."""
    folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    program = cpp.need(shutil.which("cmake", path=folders), "cmake")
    command, build = tmp_path / "gemm-tuner", tmp_path / "the build"
    command.write_text(
        f'#!/bin/sh\n[ "$1" = tune ] && printf "%s\\n" "$@" > "{tmp_path}/tuned" && exit\n'
        f'PYTHONPATH="{cpp.ROOT}:$PYTHONPATH" exec "{sys.executable}" -m tuner "$@"\n'
    )
    command.chmod(0o755)

    def run(*arguments, succeeds=True):
        environment = os.environ | {"CUDACXX": str(cuda_home / "bin/nvcc"), "MAKEFLAGS": ""}
        done = subprocess.run(
            [program, *arguments], capture_output=True, text=True, env=environment
        )
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return " ".join((done.stdout + done.stderr).split())

    def configure(source, *flags, **keywords):
        places = f"-DCUDAToolkit_ROOT={cuda_home}", f"-DGEMM_TUNER_COMMAND={command}"
        return run("-S", source, "-B", build, *places, *flags, **keywords)

    return SimpleNamespace(
        run=run,
        configure=configure,
        build=lambda *x, **y: run("--build", build, *x, **y),
        folder=build,
    )


@pytest.fixture
def project(tmp_path):
    source = tmp_path / "my project [v2]"
    source.mkdir()
    for name, text in {"CMakeLists.txt": PROJECT, "app.cpp": PROGRAM, "model.yaml": CONFIG}.items():
        (source / name).write_text(text)
    return source


def test_a_project_follows_its_config_and_results(cmake, project, cuda_home, tmp_path):
    def built():
        cmake.build()
        return cpp.run(cmake.folder / "app")

    assert "1 of 1 problems take the default" in cmake.configure(project)
    assert built() == "3072 outputs, 0 tables"
    assert "Building" not in cmake.build()

    cmake.build("--target", "tune")
    assert (tmp_path / "tuned").read_text().splitlines() == [
        *("tune", str(project / "model.yaml"), "--out", str(project / "generated")),
        *("--cublas", str(cuda_home / "lib64/libcublas.so"), "--effort", "quick"),
    ]
    shutil.copytree(cpp.ROOT / "generated/results", project / "generated/results")
    assert built() == "3072 outputs, 1 tables"

    (project / "model.yaml").write_text(CONFIG.replace("3072", "2304"))
    assert built() == "2304 outputs, 1 tables"
    cmake.build("--target", "clean")
    assert (project / "generated/model.hpp").exists()
    (project / "model.yaml").write_text(CONFIG.replace("tokens", "tokns"))
    assert "did you mean `tokens`" in cmake.build(succeeds=False)


def test_a_project_may_have_a_tune_of_its_own(cmake, project, tmp_path):
    (project / "CMakeLists.txt").write_text(f"{PROJECT}add_custom_target(tune)")
    cmake.configure(project)
    for target, tunes in (("tune", False), ("gemm_tuner_tune", True)):
        cmake.build("--target", target)
        assert (tmp_path / "tuned").exists() == tunes


def test_kernels_need_the_cuda_language(cmake, project):
    (project / "CMakeLists.txt").write_text(PROJECT.replace(" NO_KERNELS", ""))
    assert "Add CUDA to project()" in cmake.configure(project, succeeds=False)


def test_the_recipe_in_the_docs_compiles_kernels_for_the_tuned_card(cmake, tmp_path, monkeypatch):
    project = write_recipe(tmp_path / "app", cpp.ROOT / "benchmarks/generated/results")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    cmake.configure(project, "-DCMAKE_CUDA_SEPARABLE_COMPILATION=ON")
    lines = cmake.build("--verbose").splitlines()
    (line,) = (x for x in lines if "nvcc" in x and "_kernels.cu " in x)
    assert "-gencode=arch=compute_90,code=sm_90" in line and "-rdc" not in line
    assert "--split-compile=0" in line


def test_a_quantised_layers_default_is_built_for_every_card_from_sm_80(
    cmake, tmp_path, monkeypatch
):
    project = write_recipe(tmp_path / "app")
    layer = "{name: qkv, in_features: 128, out_features: 128, tokens: 1, quantization: fp8_block}"
    (project / "my_model.yaml").write_text(f"[{layer}]")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    cmake.configure(project, "-DCMAKE_CUDA_FLAGS=--keep"), cmake.build()
    (ptx,) = cmake.folder.rglob("my_model_kernels.compute_80.ptx")
    # An empty kernel of one thread stands for each of Hopper's.
    built = re.findall(
        r"\.entry \w*?(widen|small_batch|pipeline)_[^{]*maxntid (?!1\b)", ptx.read_text()
    )
    assert {*built} == {"widen", "small_batch", "pipeline"}
    assert [*cmake.folder.rglob("my_model_kernels.compute_80.sm_80.cubin")]


def test_the_recipe_names_a_missing_command(cmake, tmp_path, monkeypatch):
    project = write_recipe(tmp_path / "app")
    monkeypatch.setenv("PATH", os.defpath)
    said = cmake.run("-S", project, "-B", cmake.folder, succeeds=False)
    assert "Could not find GEMM_TUNER_COMMAND using the following names: gemm-tuner" in said


def test_a_toolkit_with_no_cublas_is_named(cmake, project):
    said = cmake.configure(project, "-DCUDA_cublas_LIBRARY=OFF", succeeds=False)
    assert "has no cuBLAS" in said


@pytest.mark.gpu
def test_the_recipe_in_the_docs_runs_generated_kernels(cmake, tmp_path, monkeypatch):
    project = write_recipe(tmp_path / "app")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    library = cpp.toolkit(13).libraries[0]
    flags = "--out", project / "generated", "--cublas", library, "--effort", "quick"
    cpp.run(sys.executable, "-m", "tuner", "tune", project / "my_model.yaml", *flags)
    cmake.configure(project), cmake.build()
    assert cpp.run(cmake.folder / "app") == "complete 1; qkv: the generated kernel runs; 2048\n"


def test_the_examples_build_with_their_kernels(cmake):
    cmake.configure(cpp.ROOT / "examples", "-DMODEL=engine", "-DCMAKE_CUDA_ARCHITECTURES=90")
    assert "engine_kernels.cu" in cmake.build("--parallel", "2")
    assert "bert_qkv on NVIDIA H100" in cpp.run(cmake.folder / "read_table")
