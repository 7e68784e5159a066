import gc
import os
import shutil
import signal
import sys
from importlib.util import module_from_spec, spec_from_file_location
from tempfile import TemporaryDirectory
from textwrap import dedent
from types import SimpleNamespace

import pytest

from tests import cpp
from tests.standins.gpu import has_no_pipelines, make_backend
from tests.standins.library import H100
from tests.standins.workers import ThreadWorker
from tuner import backends, cli
from tuner.backends.cuda import driver
from tuner.backends.rocm import driver as amd
from tuner.kernels import bands

BANDS_OF = bands.bands_of
# These start first, so that no worker is left with a long file when the others have finished.
LONG = "engines/", "kernels/", "packer/", "pytorch/", "render/", "rocm/", "test_", "workers/"

# Imports of PyTorch and vLLM make millions of objects, and take half as long with this.
gc.set_threshold(100_000)


def pytest_configure(config):
    if not hasattr(config, "workerinput"):  # pytest-xdist's workers inherit these
        os.environ["TESTS_BUILD"] = (folder := TemporaryDirectory()).name
        config.add_cleanup(folder.cleanup)
        # Hundreds of short processes would each compile the package, and start a pool of threads.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
        # Inductor would compile a program for each of the CPU's kinds of vector, to try it out.
        os.environ["TORCHINDUCTOR_VEC_ISA_OK"] = "0"


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since tests of workers and of Ray mostly wait."""
    return (yield) + 1


def pytest_sessionstart():
    # A script's background job ignores Ctrl-C, and the commands that tests interrupt would too.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.removeprefix("tests/").startswith(LONG))


def pytest_collection_finish():
    gc.freeze()  # or each collection of garbage would go through all that is imported


def pytest_runtest_setup(item):
    for marker, probe in (("gpu", driver.probe), ("amd_gpu", amd.probe)):
        if item.get_closest_marker(marker) and not (found := probe()).cards:
            pytest.skip(found.trouble)


@pytest.fixture(scope="session", autouse=True)
def _no_bands():
    """A quantised layer's bands are nine more kernels, and most tests have no use for them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bands, "bands_of", lambda *_: [])
        yield


@pytest.fixture(scope="module")
def with_bands(_no_bands):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bands, "bands_of", BANDS_OF)
        yield


@pytest.fixture
def use_backend(monkeypatch):
    """Puts a stand-in where the GPU would be, with an H100's limits, and returns it."""

    def use(*arguments, **keywords):
        backend = make_backend(*arguments, **keywords)
        has_no_pipelines(monkeypatch)
        monkeypatch.setattr(backends, "open_backend", lambda *_: backend)
        monkeypatch.setattr("tuner.cli.common.gpus.ProcessWorker", ThreadWorker)
        for module in ("requests", "ranges"):
            monkeypatch.setattr(f"tuner.tuning.{module}.measure_card", lambda *_: H100)
        return backend

    return use


@pytest.fixture
def torch_on_cpu(monkeypatch):
    """PyTorch, with host tensors passing for a GPU's, and every call long enough for its plan."""
    torch = cpp.need_extra("torch")
    monkeypatch.setattr(torch._C, "_cuda_isCurrentStreamCapturing", lambda: False)
    monkeypatch.setattr("tuner.pytorch.launch.is_on_gpu", lambda tensor: tensor.is_cpu)
    monkeypatch.setattr(torch._C, "_cuda_getDevice", lambda: -1, raising=False)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda _: 0, raising=False)
    monkeypatch.setattr("tuner.pytorch.launch.LONG_US", 0)
    monkeypatch.setattr("tuner.pytorch.launch.DISPATCH_KEY", "CPU")
    monkeypatch.setattr("tuner.pytorch.launch.gpus_in_use", lambda: [-1])
    return torch


@pytest.fixture
def write_config(tmp_path):
    def write(text, name="model.yaml"):
        path = tmp_path / name
        path.write_text(dedent(text).lstrip("\n"))
        return path

    return write


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs the command line in `tmp_path`."""

    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["gemm-tuner", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def import_file():
    def load(path):
        spec = spec_from_file_location(path.stem, path)
        module = module_from_spec(spec)
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        return module

    return load


@pytest.fixture(scope="session")
def cuda_home(tmp_path_factory):
    """The wheels that `make test` fetches, laid out as a toolkit is."""
    wheels = cpp.toolkit(13).includes[0].parent
    if (wheels / "lib64").exists():
        return wheels
    home = tmp_path_factory.mktemp("cuda")
    shutil.copytree(wheels / "bin", home / "bin")
    shutil.copytree(wheels / "lib", home / "lib64", copy_function=os.symlink)
    for name in ("include", "nvvm"):
        (home / name).symlink_to(wheels / name)
    for library in [*home.glob("lib64/*.so.13")]:
        library.with_suffix("").symlink_to(library)
    return home


@pytest.fixture(scope="session")
def standin_cuda():
    """A folder in which the stand-in goes by the names of the driver and of each library."""

    def build(folder):
        library, source = folder / "libcublas.so.13", cpp.ROOT / "tests/standins/cuda.cpp"
        cpp.gxx("-shared", "-fPIC", "-O1", *cpp.toolkit(13).compile_flags, source, "-o", library)
        for name in ("libcublasLt.so.13", "libcudart.so.13", "libcuda.so.1"):
            (folder / name).write_bytes(library.read_bytes())

    return cpp.once("cuda", build)


@pytest.fixture(scope="session")
def standin_rocm():
    """The `lib` folder of a ROCm whose libraries are stand-ins."""

    def build(root):
        (folder := root / "lib").mkdir(exist_ok=True)
        for stem, name in zip(("hip", "hipblaslt", "rocblas"), amd.LIBRARIES, strict=True):
            needs = [] if name == amd.HIP else [folder / amd.HIP]
            flags = "-shared", "-fPIC", "-O1", f"-Wl,-soname,{name}", *cpp.hip_flags()
            source = cpp.ROOT / f"tests/standins/rocm/{stem}.cpp"
            cpp.gxx(*flags, source, *needs, "-o", folder / name)

    return cpp.once("rocm", build) / "lib"
