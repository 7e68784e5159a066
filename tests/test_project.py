"""The Makefile, the wheel and the examples, used as the README says."""

import ast
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests import cpp
from tuner import cli, kernels

GENERATED = cpp.ROOT / "generated"


def make(*arguments, **environment):
    command = ["make", "-s", "-C", cpp.ROOT, f"PYTHON={sys.executable}", *arguments]
    environment = os.environ | {"MAKEFLAGS": ""} | {k: str(v) for k, v in environment.items()}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_make_tune_with_no_gpu_renders_the_stored_results(standin_cuda, tmp_path):
    shutil.copytree(GENERATED / "results", tmp_path / "results")
    done = make("tune", f"OUT={tmp_path}", LD_LIBRARY_PATH=standin_cuda, STANDIN_INIT=100)
    assert done.returncode == 0 and "nothing is measured" in done.stderr
    assert (tmp_path / "bert_base.hpp").read_bytes() == (GENERATED / "bert_base.hpp").read_bytes()


def test_make_tune_with_no_gpu_leaves_out_our_kernels_if_told_to(standin_cuda, tmp_path):
    shutil.copytree(GENERATED / "results", tmp_path / "results")
    settings = "CONFIG=configs/engine.yaml", f"OUT={tmp_path}", "FLAGS=--retune --library-only"
    assert make("tune", *settings, LD_LIBRARY_PATH=standin_cuda, STANDIN_INIT=100).returncode == 0
    assert "small_batch" in (GENERATED / "engine.py").read_text()
    assert "small_batch" not in (tmp_path / "engine.py").read_text()


@pytest.mark.parametrize(
    ("status", "flags", "reason"),
    [(100, ["REQUIRE_GPU=1"], "there is no GPU"), (803, [], "driver is broken")],
)
def test_make_tune_fails(standin_cuda, tmp_path, status, flags, reason):
    done = make(
        "tune", f"OUT={tmp_path}", *flags, LD_LIBRARY_PATH=standin_cuda, STANDIN_INIT=status
    )
    assert done.returncode != 0 and reason in done.stderr and not [*tmp_path.iterdir()]


def test_the_wheel_renders_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("tuner", "templates"):
        shutil.copytree(cpp.ROOT / name, source / name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(cpp.ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('.')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    packaged = {path.relative_to(site) for path in site.glob("tuner/**/*.*")}
    assert {path.relative_to(source) for path in source.glob("tuner/**/*.[pc][yu]")} <= packaged
    assert {x.relative_to(source) for x in source.glob("templates/**/*")} == {
        x.relative_to(site / "tuner") for x in site.glob("tuner/templates/**/*")
    }

    render = f"import sys; sys.path.insert(0, {str(site)!r}); from tuner.cli import main; main()"
    arguments = "render", cpp.ROOT / "configs/engine.yaml", "--out", GENERATED, "--check"
    cpp.run(sys.executable, "-c", render, *arguments)


def test_only_the_sweep_and_the_runtime_need_gpu_packages():
    imports = "import sys, tuner, tuner.cli.tune, tuner.cli.verify; print(*sys.modules)"
    loaded = cpp.run(sys.executable, "-c", imports, PYTHONPATH=os.pathsep.join(sys.path)).split()
    assert "tuner.tuning.sweep" in loaded and not {"cupy", "nvmath", "torch", "numpy"} & set(loaded)


def test_core_stands_alone():
    core = "".join(path.read_text() for path in cpp.ROOT.glob("tuner/core/**/*.py"))
    assert set(re.findall(r"from tuner\.?(\w*)", core)) == {"core"}


def test_generic_tuning_names_no_family():
    names = {family.name for family in kernels.families()}
    modules = {f"tuner.kernels.{name}" for name in kernels._MODULES}
    for folder in ("tuning", "workers", "cli"):
        for path in cpp.ROOT.glob(f"tuner/{folder}/**/*.py"):
            said = set()
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Constant):
                    said.add(node.value)
                elif isinstance(node, ast.Import):
                    said |= {x.name for x in node.names}
                elif isinstance(node, ast.ImportFrom):
                    said |= {node.module, *(f"{node.module}.{x.name}" for x in node.names)}
            assert not said & (names | modules), path


def test_each_command_has_its_file_and_help_imports_none():
    files = {x.stem.rstrip("_") for x in cpp.ROOT.glob("tuner/cli/[a-z]*.py")}
    assert files == cli.COMMANDS.keys()
    asks = "import sys, tuner.cli; tuner.cli.app(['--help'], standalone_mode=False)"
    path = os.pathsep.join(sys.path)
    loaded = cpp.run(sys.executable, "-c", f"{asks}; print(*sys.modules)", PYTHONPATH=path).split()
    assert "tuner.cli" in loaded and not {f"tuner.cli.{x}" for x in files} & {*loaded}


def test_the_table_example_needs_no_cuda(tmp_path):
    cpp.gxx("-I", GENERATED, cpp.ROOT / "examples/read_table.cpp", "-o", tmp_path / "example")
    assert "bert_qkv on NVIDIA H100" in cpp.run(tmp_path / "example")


@pytest.mark.parametrize("major", [12, 13])
def test_the_layer_example_builds(tmp_path, major):
    cuda, source = cpp.toolkit(major), cpp.ROOT / "examples/transformer_layer.cpp"
    cpp.gxx(
        "-DLIBRARY_ONLY",
        "-I",
        GENERATED,
        *cuda.compile_flags,
        source,
        "-o",
        tmp_path / "x",
        *cuda.link_flags,
    )


def test_the_dispatch_benchmark_builds():
    source = cpp.ROOT / "benchmarks/dispatch_cost.cpp"
    cpp.gxx(
        "-fsyntax-only",
        "-I",
        GENERATED,
        "-I",
        cpp.ROOT / "examples",
        *cpp.toolkit(13).compile_flags,
        source,
    )
