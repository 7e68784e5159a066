"""Generated kernels and pieces of awkward sizes, through NVRTC and through nvcc."""

import math
import shutil
from contextlib import closing
from textwrap import dedent

import pytest

from tests import cpp, matrix
from tests.gpu.arrays import Cupy
from tests.kernels import KERNELS, generate_awkward, toy
from tests.kernels.large import large_plans
from tests.standins.library import H100
from tests.standins.results import beaten, generate
from tuner import Runtime
from tuner.core.plans.plan import kernels_of
from tuner.core.problem import Problem
from tuner.core.results.result import Effort
from tuner.core.target import Conditions
from tuner.kernels.family import KernelRequest
from tuner.kernels.linear import pieces
from tuner.tuning.families import FamilySearch
from tuner.tuning.measure.bench import open_bench
from tuner.tuning.measure.ceiling import measure_card
from tuner.tuning.measure.referee import Referee

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def awkward(backend, tmp_path_factory):
    if backend.compiler.architecture != 90:
        pytest.skip("some of these kernels are for sm_90 alone")

    def plan_part(problem):
        # One of the library's simplest kernels. The sweep's own choice is tested below.
        with closing(backend.blas.bind(problem, 0)) as gemm:
            return gemm.unsplit(2)

    folder = tmp_path_factory.mktemp("kernels")
    return folder, generate_awkward(folder, backend.target, plan_part)


@pytest.fixture(scope="module")
def drive(awkward, backend):
    folder, cuda = awkward[0], cpp.toolkit(int(backend.target.version.split(".")[0]))
    # As with CMake, the plain architecture stands beside its own, and the driver must take ours.
    targets = "-arch=native", "-gencode=arch=compute_90a,code=sm_90a", "-DGEMM_TUNED_WITH_SM_90A"
    cpp.nvcc(*targets, "-lineinfo", "-c", folder / "model_kernels.cu", "-o", folder / "k.o")
    flags = ["-DREAL_GPU", *cuda.compile_flags]
    program = cpp.build_drive(folder, flags, cuda.link_flags, folder / "k.o")

    def drive(wrapper, *flags):
        printed = cpp.run(
            *wrapper, program, "require", *flags, LD_LIBRARY_PATH=backend.blas.path.parent
        )
        rows = cpp.outcomes("\n".join(line for line in printed.splitlines() if " | " in line))
        assert len({row[0] for row in rows}) == KERNELS + 2
        assert not [row for row in rows if row[1:3] != ("ok", "right")]
        assert sum("the generated" in row[3] for row in rows) == len(rows)

    return drive


def check_each(plans, backend):
    backend.compiler.start(kernel for plan in plans.values() for kernel in kernels_of(plan))
    faults = []
    for problem, plan in plans.items():
        with open_bench(backend, problem, Conditions()) as bench:
            if fault := bench.check.full(plan):
                faults.append(f"{problem}: {fault}")
    assert not faults, "\n".join(faults)


def test_each_passes_the_full_check(awkward, backend):
    check_each(awkward[1], backend)


def test_so_do_pipelines_too_large_for_the_emulator(backend, tmp_path):
    if backend.compiler.architecture != 90:
        pytest.skip("needs sm_90")
    check_each(large_plans(tmp_path), backend)


def test_the_runtime_runs_them(awkward, import_file):
    module = import_file(awkward[0] / "model.py")
    with Runtime(module, mode="require") as rt:
        for row, p in matrix.rows_and_problems(module):
            assert matrix.is_right(rt, module, row, p, Cupy.to_device, Cupy.to_host), p
            assert rt.last_call().reason.endswith(("generated kernel ran", "generated steps ran"))


@pytest.mark.parametrize("flags", [[], ["graph"], ["offset=8", "in_place"], ["threads=4"]])
def test_cpp_runs_them(drive, flags):
    drive([], *flags)


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_the_sanitizer_finds_nothing(drive, tool):
    sanitizer = shutil.which("compute-sanitizer") or pytest.skip("needs compute-sanitizer")
    ours = [
        word
        for family in ("small_batch", "pipeline", "copy_rows")
        for word in ("--kernel-name", f"kns={family}")
    ]
    drive([sanitizer, "--tool", tool, "--error-exitcode", "1", *ours])


@pytest.mark.parametrize(("ldc", "workspace"), [(8195, 4 << 20), (8200, 32 << 20)])
def test_the_sweep_builds_pieces_that_run_and_are_right(backend, ldc, workspace):
    problem, conditions = (
        Problem.of(8195, 512, 256, "T", ldc=ldc),
        Conditions(workspace_bytes=workspace),
    )
    card = measure_card(backend, problem)
    facts = {"architecture": backend.compiler.architecture, "effort": Effort.QUICK}
    request = KernelRequest(problem=problem, card=card, conditions=conditions, **facts)
    with open_bench(backend, problem, conditions) as bench:
        referee = Referee(bench)
        search = FamilySearch(pieces.FAMILY, request, backend)
        search.screen(referee, math.inf, lambda: False)
        assert search.times and not referee.why_out
        for plan in search.times:
            bench.runner.prepare(plan)
            assert bench.check.full(plan) is None


def test_a_family_with_shared_memory_scratch_and_two_steps(
    backend, tmp_path, import_file, monkeypatch
):
    package = toy.package_with_toy(tmp_path / "package")
    monkeypatch.setattr("tuner.core.files.__file__", str(package / "tuner/core/files.py"))
    family = import_file(package / "tuner/kernels/toy.py").FAMILY
    (config := tmp_path / "model.yaml").write_text(dedent(toy.CONFIG).replace("64KiB", "32MiB"))

    def result_of(call):
        request = KernelRequest(problem=call.problem, card=H100, architecture=80)
        return beaten(call.problem, family.build(request, 64)) if call.layer == "few" else None

    generate(config, tmp_path, result_of, [backend.target])
    module = import_file(tmp_path / "model.py")
    with Runtime(module, mode="insist") as rt:
        row, p = next(matrix.rows_and_problems(module))
        assert matrix.is_right(rt, module, row, p, Cupy.to_device, Cupy.to_host)

    cuda = cpp.toolkit(int(backend.target.version.split(".")[0]))
    for architecture, runs in (("native", "generated steps run"), ("sm_75", "not compiled for")):
        cpp.nvcc(
            f"-arch={architecture}", "-c", tmp_path / "model_kernels.cu", "-o", tmp_path / "k.o"
        )
        flags = ["-DREAL_GPU", *cuda.compile_flags]
        program = cpp.build_drive(tmp_path, flags, cuda.link_flags, tmp_path / "k.o")
        (ran,) = cpp.outcomes(cpp.run(program, "graph", LD_LIBRARY_PATH=backend.blas.path.parent))
        assert ran[1:3] == ("ok", "right") and runs in ran[3]
