"""Finding ROCm, choosing its libraries, and saying what is wrong with an install."""

import shutil
import sys
import tomllib

import pytest

from tests import cpp
from tests.standins.results import generate
from tuner.backends.rocm import driver

CONFIG = "[{m: 8, n: 5, k: 16}]"


@pytest.fixture
def copy(standin, tmp_path):
    return shutil.copytree(standin.libraries, tmp_path / "rocm/lib")


def test_make_tune_finds_rocm(standin, tmp_path):
    (tmp_path / "model.yaml").write_text(CONFIG)
    make = "make", "-s", "tune", f"CONFIG={tmp_path}/model.yaml", f"OUT={tmp_path}"
    standin.having(LD_LIBRARY_PATH="").run(*make, f"PYTHON={sys.executable}")
    assert "{Kind::classic, /*algo=*/-12}" in (tmp_path / "model.hpp").read_text()


def test_make_tune_installs_nothing_of_nvidias(standin, tmp_path):
    (python := tmp_path / "python3").write_text(
        f'#!/bin/sh\n[ "$1" = -I ] && exec "{sys.executable}" "$@"\n'
        f'[ "$2" = venv ] && mkdir -p "$3/bin" && cp "$0" "$3/bin/python"\necho "$@"\n'
    )
    python.chmod(0o755)
    machine = standin.having(PATH=f"{tmp_path}:{standin.environment['PATH']}")
    for goal, last in (("tune", ".[rocm]"), ("test-rocm", ".[pytest,rocm]")):
        lines = machine.run("make", "-s", goal, f"VENV={tmp_path}/{goal}").stdout.splitlines()
        installed = [line.split()[-1] for line in lines if "pip install" in line]
        assert installed == [last]
    # Extras go in together, those already there included, or two could each bring another CUDA.
    more = machine.run("make", "-s", "tune", f"VENV={tmp_path}/tune", "EXTRAS=torch hf").stdout
    assert [x.split()[-1] for x in more.splitlines() if "pip install" in x] == [".[hf,rocm,torch]"]
    project = tomllib.loads((cpp.ROOT / "pyproject.toml").read_text())["project"]
    needs = " ".join([*project["dependencies"], *project["optional-dependencies"]["rocm"]])
    assert "cupy-rocm" in needs and "cuda" not in needs and "nv" not in needs


@pytest.mark.parametrize(
    ("settings", "code", "words"),
    [
        ({}, 0, "device 0: Stand-in GPU (gfx942, 4 CUs)"),
        ({"STANDIN_COUNT_STATUS": 100}, 0, "no GPU: ROCm sees no device"),
        ({"STANDIN_COUNT_STATUS": 35}, 3, "ROCm is broken: the stand-in failed (35)"),
        ({"STANDIN_ARCHITECTURE": "gfx803"}, 3, "the default cannot run it: its worker died"),
        ({"PATH": ""}, 3, "CuPy needs hipcc"),
        ({"STANDIN_NO_ROCFFT": 1}, 3, "CuPy cannot use the GPU: librocfft.so.0"),
    ],
)
def test_devices(standin, settings, code, words):
    done = standin.having(**settings).tuner("devices", code=code)
    assert words in done.stdout + done.stderr


def test_hipcc_need_not_be_on_the_path(standin, copy):
    (copy.parent / "bin").mkdir()
    (copy.parent / "bin/hipcc").touch(0o755)
    script = "import shutil, tuner; tuner.GemmTest(8, 8, 8); print(shutil.which('hipcc'))"
    done = standin.having(PATH="", ROCM_PATH=copy.parent).run(sys.executable, "-c", script)
    assert done.stdout == f"{copy.parent}/bin/hipcc\n"


def test_a_missing_library_is_named(standin, copy):
    (copy / driver.HIPBLASLT).write_text("damaged")
    machine = standin.having(LD_LIBRARY_PATH=copy, ROCM_PATH=copy.parent)
    assert driver.HIPBLASLT in machine.tuner("devices", code=3).stderr
    made = machine.run("make", "-s", "tune", f"PYTHON={sys.executable}", code=2)
    assert "install rocBLAS and hipBLASLt from ROCm 7" in made.stderr


def test_a_missing_function_is_named(standin, copy):
    shutil.copy(copy / driver.HIPBLASLT, copy / driver.ROCBLAS)
    done = standin.having(LD_LIBRARY_PATH=copy).tuner("devices", code=3)
    assert "undefined symbol: rocblas_create_handle" in done.stderr


def test_the_cupy_build_decides_and_a_wrong_one_is_explained(standin, standin_cuda, tmp_path):
    nvidia = standin.having(
        LD_LIBRARY_PATH=f"{standin.libraries}:{standin_cuda}", STANDIN_COUNT_STATUS=100
    )
    assert "cannot use an NVIDIA GPU" in nvidia.tuner("devices", code=3).stderr

    (tmp_path / "cupy_backends/cuda/api").mkdir(parents=True)
    (tmp_path / "cupy_backends/__init__.py").touch()
    (tmp_path / "cupy_backends/cuda/api/runtime.so").write_text("needs libcudart.so.13")
    amd = standin.having(PYTHONPATH=f"{tmp_path}:{standin.environment['PYTHONPATH']}")
    for command in (["devices"], ["tune", "configs/bert_base.yaml", "--out", tmp_path]):
        assert "with its `rocm` extra" in amd.tuner(*command, code=3).stderr


def test_a_named_rocblas_is_the_one_that_loads(standin, copy):
    for choice in (copy.parent, copy, copy / driver.ROCBLAS):
        assert f"rocBLAS: {copy}/" in standin.tuner("devices", "--rocblas", choice).stdout
    for choice, reason in (
        (copy / "absent", "does not exist"),
        (copy / driver.HIP, "is not the rocBLAS"),
    ):
        assert reason in standin.tuner("devices", "--rocblas", choice, code=2).stderr


def test_another_rocm_cannot_be_loaded_over_the_first(standin, copy):
    script = f"""
from tuner import GemmTest, InputError
GemmTest(8, 8, 8)
try:
    GemmTest(8, 8, 8, cublas={str(copy)!r})
except InputError as error:
    print(error)
"""
    assert f"already uses {standin.libraries}" in standin.run(sys.executable, "-c", script).stdout


@pytest.mark.parametrize(
    ("files", "broken", "words"),
    [
        ([], False, "no AMD driver is loaded"),
        (["kfd"], False, "ROCm 7 is not installed"),
        (["kfd", "libamdhip64.so.6"], True, "it must be version 7"),
        (["kfd", "libamdhip64.so.7"], True, "it lacks a library"),
    ],
)
def test_with_no_runtime(monkeypatch, tmp_path, files, broken, words):
    def library(name):
        raise OSError("it lacks a library")

    for name in files:
        (tmp_path / name).touch()
    monkeypatch.setattr(driver, "KERNEL_DRIVER", tmp_path / "kfd")
    monkeypatch.setattr(driver, "_folders", lambda: [tmp_path])
    monkeypatch.setattr(driver, "library", library)
    found = driver.probe()
    assert (found.cards, found.broken) == ((), broken) and words in found.trouble


def test_a_worker_touches_its_own_card_alone(standin):
    assert standin.having(STANDIN_COUNT=2).program("contexts_of_a_worker").strip() == "{1}"


def test_a_runtime_makes_outputs_on_its_own_card(standin, write_config, tmp_path):
    generate(write_config("- {name: up, in_features: 8, out_features: 4, tokens: 2}"), tmp_path)
    assert standin.having(STANDIN_COUNT=2).program("second_card", tmp_path).strip() == "1 [0]"
