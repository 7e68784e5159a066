"""Quantised layers of awkward sizes on the card, through NVRTC and through nvcc."""

import shutil
from contextlib import closing

import pytest

from tests import cpp, matrix
from tests.gpu.arrays import Cupy
from tests.kernels import byte_values, four_bit_values
from tests.kernels.quantised import COUNTS, FEW_TOKENS, LARGE, generate_quantised
from tuner import Runtime
from tuner.backends.runner import default_kernels
from tuner.config import load_config
from tuner.core.plans.plan import DEFAULT, kernels_of
from tuner.tuning.measure.bench import open_bench

pytestmark = pytest.mark.gpu


def generate(backend, folder, **config):
    if backend.compiler.architecture != 90:
        pytest.skip("some of these kernels are for sm_90 alone")

    def plan_part(problem):
        with closing(backend.blas.bind(problem, 0)) as gemm:
            return gemm.unsplit(16 if problem.is_quantised else 2)

    return generate_quantised(folder, backend.target, plan_part, **config)


def build(backend, folder, *targets):
    cuda = cpp.toolkit(int(backend.target.version.split(".")[0]))
    files = "-c", folder / "model_kernels.cu", "-o", folder / "k.o"
    cpp.nvcc(*targets, *cpp.IN_PARALLEL, "-lineinfo", *files)
    flags = ["-O2", "-DREAL_GPU", *cuda.compile_flags]
    program = cpp.build_drive(folder, flags, cuda.link_flags, folder / "k.o")

    def drive(wrapper, *flags):
        printed = cpp.run(*wrapper, program, *flags, LD_LIBRARY_PATH=backend.blas.path.parent)
        rows = cpp.outcomes("\n".join(line for line in printed.splitlines() if " | " in line))
        assert rows and not [row for row in rows if row[1:3] != ("ok", "right")]
        return [row[3] for row in rows]

    return drive


@pytest.fixture(scope="module")
def folder(backend, tmp_path_factory):
    generate(backend, folder := tmp_path_factory.mktemp("quantised"))
    return folder


@pytest.fixture(scope="module")
def drive(backend, folder):
    return build(backend, folder, "-gencode=arch=compute_90a,code=sm_90a")


@pytest.mark.parametrize(
    "config", [{}, {"sizes": LARGE, "workspace": 8 << 20}], ids=["small", "large"]
)
def test_each_plan_and_default_passes_the_full_check(backend, tmp_path, config):
    plans = generate(backend, tmp_path, **config)
    conditions = load_config(tmp_path / "model.yaml").conditions
    for p, plan in plans.items():
        backend.compiler.start([*kernels_of(plan), *default_kernels(p, conditions.workspace_bytes)])
    for p, plan in plans.items():
        with open_bench(backend, p, conditions) as bench:
            assert (bench.check.full(plan), bench.check.full(DEFAULT)) == (None, None), p


@pytest.mark.parametrize("check", [*byte_values.CHECKS, *four_bit_values.CHECKS])
def test_values(backend, check):
    check(backend)


@pytest.mark.parametrize(("mode", "offset"), [("insist", 0), ("prefer", 1)])
def test_the_runtime_runs_them(folder, import_file, mode, offset):
    module = import_file(folder / "model.py")
    with Runtime(module, mode=mode) as rt:
        for row, p in matrix.rows_and_problems(module):
            assert matrix.is_right(rt, module, row, p, Cupy.to_device, Cupy.to_host, offset), p


@pytest.mark.parametrize(
    "flags",
    ["insist spare=3", "insist graph in_place", "insist threads=4", "off graph", "offset=1"],
)
def test_cpp_runs_them(drive, flags):
    assert all(("the generated" in why) == ("insist" in flags) for why in drive([], *flags.split()))


def sanitizer(tool):
    """No kernel is filtered out: under CUDA 13.0's racecheck, some that are then fault."""
    program = shutil.which("compute-sanitizer") or pytest.skip("needs compute-sanitizer")
    return [program, "--tool", tool, "--error-exitcode", "1"]


@pytest.mark.parametrize("mode", ["insist", "off"])
def test_memcheck_finds_nothing(drive, mode):
    drive(sanitizer("memcheck"), mode)


@pytest.mark.parametrize("family", COUNTS)
def test_racecheck_finds_nothing(backend, tmp_path, family):
    generate(backend, tmp_path, sizes=FEW_TOKENS, counts={family: COUNTS[family]})
    drive = build(backend, tmp_path, "-gencode=arch=compute_90a,code=sm_90a")
    assert all("the generated" in why for why in drive(sanitizer("racecheck"), "insist"))


def test_the_default_and_the_register_kernels_run_as_sm_80_ptx(backend, tmp_path):
    generate(backend, tmp_path, counts={"small": 24, "widened": 4}, architecture=80)
    drive = build(backend, tmp_path, "-gencode=arch=compute_80,code=compute_80")
    assert all("the generated" in why for why in drive([], "insist"))
    assert all("the default" in why for why in drive([], "off"))
