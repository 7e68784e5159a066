import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests import cpp
from tests.cpp import ROOT
from tuner.backends import open_backend


@pytest.fixture(scope="session")
def gemm_tuner():
    def run(*arguments):
        command = [sys.executable, "-m", "tuner", *map(str, arguments)]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)

    return run


@pytest.fixture(scope="session")
def backend():
    return open_backend()


@pytest.fixture(scope="session")
def tuned(tmp_path_factory, backend, gemm_tuner):
    """The awkward config, tuned on this card by the real command."""
    config, out = ROOT / "tests/awkward.yaml", tmp_path_factory.mktemp("generated")

    def run(name, *flags):
        return gemm_tuner(name, config, "--out", out, "--cublas", backend.blas.path, *flags)

    first = run("tune", "--effort", "quick")
    assert first.returncode == 0, first.stderr
    return SimpleNamespace(config=config, out=out, run=run, first=first)


@pytest.fixture(scope="session")
def build(backend):
    def compile_in(folder):
        cuda = cpp.toolkit(int(backend.target.version.split(".")[0]))
        program = cpp.build_drive(folder, ["-DREAL_GPU", *cuda.compile_flags], cuda.link_flags)
        folders = backend.blas.path.parent
        return lambda *arguments: cpp.outcomes(
            cpp.run(program, *arguments, LD_LIBRARY_PATH=folders)
        )

    return compile_in
