import os
import subprocess
import sys
from importlib.metadata import entry_points

from tests import cpp

VLLM = cpp.ROOT / "build/vllm"


def python(*arguments, **variables):
    environment = {k: x for k, x in os.environ.items() if not k.startswith("PYTEST_")} | variables
    done = subprocess.run(
        [sys.executable, *arguments], cwd=cpp.ROOT, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_against_the_real_package():
    cpp.need_extra("transformers")
    cpp.need_extra("compressed_tensors")
    cpp.need(VLLM.exists(), "vLLM's Python: make vllm")
    assert entry_points(group="vllm.general_plugins", name="gemm_tuner")
    flags = "-q", "--tb=short", "--show-capture=no"
    python("-m", "pytest", *flags, "tests/engines/in_vllm", PYTHONPATH=str(VLLM))


def test_with_no_variable_it_imports_nothing():
    program = "import sys, tuner.engines.vllm as x; x.register(); print(*sys.modules)"
    loaded = python("-c", program, GEMM_TUNER_TABLES="", GEMM_TUNER_MISSES="").split()
    assert "tuner.engines.settings" not in loaded
    assert not {"cupy", "numpy", "pydantic", "torch", "vllm"} & {*loaded}
