"""Finding the driver and cuBLAS, and calling the library through NVIDIA's bindings."""

import os
import shutil
import subprocess
import sys

import pytest

from tests import cpp
from tuner.backends.cuda import driver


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
    arguments = "-m", "tuner", "tune", "configs/gpt2.yaml", "--out", tmp_path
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


def test_the_bindings_pass_every_attribute_and_stride(standin_cuda):
    script = cpp.ROOT / "tests/backends/call_cublas.py"
    done = python(
        script, standin_cuda, LD_LIBRARY_PATH=standin_cuda, PYTHONPATH=os.pathsep.join(sys.path)
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [
        "ran gemm_ex -1 compute 68 workspace 4096",
        "ran gemm_ex 104 compute 68 workspace 4096",
        "ran lt 66 18 3 2 1 5 35 4 7",
    ]
