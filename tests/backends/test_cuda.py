"""Finding the driver and cuBLAS, and calling the library through NVIDIA's bindings."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests import cpp
from tuner.backends.cuda import driver
from tuner.backends.cuda.limits import exceeded_limit
from tuner.backends.scalars import scalar
from tuner.core.dtypes import DType
from tuner.core.problem import Problem


def python(*arguments, **environment):
    clean = {k: v for k, v in os.environ.items() if k not in ("CUDA_HOME", "CUDA_PATH")}
    environment = clean | {name: str(value) for name, value in environment.items()}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cpp.ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("setting", "code", "printed"),
    [
        ({}, 0, "cuda13"),
        ({"STANDIN_DRIVER": 12080}, 0, "cuda12"),
        ({"STANDIN_CAPABILITY": 70}, 0, "cuda12"),
        ({"STANDIN_INIT": 100}, 0, ""),
        ({"STANDIN_INIT": 803}, 3, ""),
        ({"STANDIN_DRIVER": 11080}, 3, ""),
    ],
)
def test_the_driver_picks_the_extra(standin_cuda, setting, code, printed):
    done = python("-I", "-S", driver.__file__, LD_LIBRARY_PATH=standin_cuda, **setting)
    assert (done.returncode, done.stdout.strip()) == (code, printed)


@pytest.mark.parametrize(("status", "reason"), [(100, "no GPU"), (803, "driver is broken")])
def test_tune_with_no_usable_gpu_exits_with_3(standin_cuda, tmp_path, status, reason):
    arguments = "-m", "tuner", "tune", "configs/bert_base.yaml", "--out", tmp_path
    done = python(*arguments, LD_LIBRARY_PATH=standin_cuda, STANDIN_INIT=status)
    assert done.returncode == 3 and reason in done.stderr and "Traceback" not in done.stderr


def test_a_named_cublas_beats_a_toolkits_which_beats_a_downloaded_one(standin_cuda, tmp_path):
    toolkit, named = tmp_path / "toolkit", tmp_path / "app"
    for folder in (toolkit / "lib64", named, tmp_path / "site-packages/nvidia/cu13/lib"):
        shutil.copytree(standin_cuda, folder)
    paths = os.pathsep.join([str(tmp_path / "site-packages"), *sys.path])
    setting = {"CUDA_HOME": toolkit, "PYTHONPATH": paths, "CUDA_VISIBLE_DEVICES": ""}

    def devices(*flags):
        done = python("-m", "tuner", "devices", *flags, **setting)
        return done.stdout + done.stderr

    assert f"cuBLAS:  13.1.0 at {toolkit}/lib64/libcublas.so.13" in devices()
    for choice in (named, named / "libcublas.so.13", named / "libcublasLt.so.13"):
        assert f"13.1.0 at {named}/libcublas.so.13" in devices("--cublas", choice)
    assert "does not exist" in devices("--cublas", tmp_path / "absent")
    assert "is not cuBLAS" in devices("--cublas", named / "libcuda.so.1")


def test_another_cublas_cannot_be_loaded_over_the_first(standin_cuda, tmp_path):
    other = shutil.copytree(standin_cuda, tmp_path / "other")
    load = "from tuner.backends.cuda.loader import load_cublas as load"
    done = python("-c", f"{load}; load({str(standin_cuda)!r}, 13); load({str(other)!r}, 13)")
    assert f"already uses {standin_cuda}" in done.stderr


@pytest.mark.parametrize("version", [130100, 130501, 130600])
def test_the_bindings_pass_every_attribute_and_stride_and_spoil_no_capture(standin_cuda, version):
    script = cpp.ROOT / "tests/backends/call_cublas.py"
    setting = {"STANDIN_VERSION": version, "STANDIN_CAPTURING": 1, "LD_LIBRARY_PATH": standin_cuda}
    done = python(script, standin_cuda, PYTHONPATH=os.pathsep.join(sys.path), **setting)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [
        "ran gemm_ex -1 compute 68 workspace 4096",
        "ran gemm_ex 104 compute 68 workspace 4096",
        "ran lt 66 18 3 2 1 5 35 4 7",
        *(f"ran gemm_ex -1 compute 68 workspace {size}" for size in (512, 512, 1024, 1024)),
    ]


def test_a_library_newer_than_the_driver_is_refused_with_advice(standin_cuda, tmp_path):
    opening = f"from tuner import GemmTest; GemmTest(8, 8, 8, cublas={str(standin_cuda)!r})"
    (tmp_path / "cupy.py").touch()
    paths = os.pathsep.join([str(tmp_path), *sys.path])
    done = python(
        "-c", opening, LD_LIBRARY_PATH=standin_cuda, STANDIN_DRIVER=12080, PYTHONPATH=paths
    )
    assert "NoGpuError" in done.stderr and "is for CUDA 13, but the driver runs only" in done.stderr
    assert "`cuda12` extra" in done.stderr


def open_cublas(standin_cuda, then="", **settings):
    code = "from tuner.backends.cuda.loader import load_cublas as load; path = load(None, 13)\n"
    code += "from tuner.backends.cuda.blas import Cublas; print(Cublas(path, 90, 64).version)"
    return python("-c", f"{code}\n{then}", LD_LIBRARY_PATH=standin_cuda, **settings)


def test_a_cublas_that_cannot_start_is_no_usable_gpu(standin_cuda):
    said = open_cublas(standin_cuda, STANDIN_CREATE_FAILS=1).stderr.splitlines()[-1]
    assert "NoGpuError: cuBLAS cannot start" in said


@pytest.mark.parametrize(("version", "has_modes"), [(120804, False), (120900, True)])
def test_scale_modes_go_by_the_version(standin_cuda, version, has_modes):
    code = "from tuner.core.problem import DType, Problem\n"
    code += "from tuner.formats.fp8 import FP8_BLOCK\n"
    code += "fp8 = {'dtype': DType.FP8_E4M3, 'quantization': FP8_BLOCK}\n"
    code += "Cublas(path, 90, 64).bind(Problem.of(128, 16, 128, 'T', **fp8), 0)"
    done = open_cublas(standin_cuda, code, STANDIN_VERSION=version)
    assert (done.returncode == 0) == has_modes, done.stderr
    assert ("PlanError: scales by channel or block need cuBLAS 12.9" in done.stderr) != has_modes


def test_switches_that_steer_the_library_are_part_of_the_target(standin_cuda):
    done = open_cublas(standin_cuda, NVIDIA_TF32_OVERRIDE=0, CUBLAS_EMULATE_SINGLE_PRECISION=1)
    assert done.stdout == "13.1.0 + NVIDIA_TF32_OVERRIDE=0 + CUBLAS_EMULATE_SINGLE_PRECISION=1\n"
    names = r'"((?:NVIDIA|CUBLAS)_\w+)"'
    twins = "templates/launcher/cuda/cublas.hpp", "tuner/backends/cuda/blas.py"
    header, bindings = (re.findall(names, (cpp.ROOT / x).read_text()) for x in twins)
    assert header == bindings and "CUBLAS_BATCH_INVARIANCE_FLAGS" in header


@pytest.mark.parametrize(("architecture", "needs_tn"), [(90, True), (100, False), (120, True)])
def test_fp8_that_is_not_tn_gets_its_reason(architecture, needs_tn):
    limit = exceeded_limit(Problem.of(16, 16, 16, dtype=DType.FP8_E4M3), architecture)
    assert ("needs transa T" in (limit or "")) == needs_tn


def test_each_launch_has_its_own_arguments_and_a_dropped_kernel_is_used_again(tmp_path):
    source, flags = cpp.ROOT / "tests/standins/launches.cpp", cpp.toolkit(13).compile_flags
    cpp.gxx("-shared", "-fPIC", *flags, source, "-o", tmp_path / "libcuda.so.1")
    done = python("-m", "tests.backends.launch_kernel", LD_LIBRARY_PATH=tmp_path)
    assert done.stdout.splitlines() == [
        f"{start} -0.5 {tokens}"
        for start in (f"3 on 5: 256 {2**40 + 8}", "3 on 0: 256 0", "4 on 0: 256 24")
        for tokens in (7, 9)
    ], done.stderr
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("accumulator", [DType.FP32, DType.COMPLEX64, DType.COMPLEX128])
def test_a_beta_of_minus_zero_reaches_neither_the_library_nor_a_later_call(accumulator):
    scalar.cache_clear()
    for beta in (complex(-0.0, -0.0), 0):
        assert not any(bytes(scalar(beta, accumulator)))
