"""The library's way of running a gate, the reference's verdict on it, and a whole sweep."""

from contextlib import closing
from dataclasses import replace

import pytest

from tests import cpp, matrix
from tests.gpu.arrays import Cupy
from tests.kernels.gated import GATES, WORKSPACE, generate_gated
from tests.standins.library import request_for
from tuner import Runtime
from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.plans.plan import DEFAULT
from tuner.core.problem import Problem
from tuner.core.results.result import Effort
from tuner.core.target import Conditions
from tuner.core.tokens import TokenRange
from tuner.kernels.defaults import default_plan
from tuner.kernels.linear import small_batch
from tuner.tuning.measure.bench import open_bench
from tuner.tuning.ranges import sweep_range
from tuner.tuning.verify import verify_count

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def gated(backend, tmp_path_factory):
    def plan_for(problem):
        (product,) = default_plan(problem, WORKSPACE).library_calls
        with closing(backend.blas.bind(product.problem, 0)) as gemm:
            return gemm.unsplit(16) if problem.n in (64, 70) else DEFAULT

    folder = tmp_path_factory.mktemp("gated")
    return folder, generate_gated(folder, backend.target, plan_for)


def test_the_default_passes_the_full_check(gated, backend):
    for call in gated[1].calls:
        with open_bench(backend, call.problem, gated[1].conditions) as bench:
            assert bench.check.full(DEFAULT) is None, call


@pytest.mark.parametrize("mode", ["insist", "off"])
def test_the_runtime_runs_them(gated, import_file, mode):
    module = import_file(gated[0] / "model.py")
    with Runtime(module, mode=mode) as rt:
        for row, p in matrix.rows_and_problems(module):
            assert matrix.is_right(rt, module, row, p, Cupy.to_device, Cupy.to_host), p


def test_cpp_runs_them_whatever_it_was_compiled_for(gated, backend):
    folder, cuda = gated[0], cpp.toolkit(int(backend.target.version.split(".")[0]))
    cpp.nvcc("-arch=sm_75", "-c", folder / "model_kernels.cu", "-o", folder / "k.o")
    flags = ["-DREAL_GPU", *cuda.compile_flags]
    program = cpp.build_drive(folder, flags, cuda.link_flags, folder / "k.o")
    for words in (["require", "graph"], ["off"]):
        rows = cpp.outcomes(cpp.run(program, *words, LD_LIBRARY_PATH=backend.blas.path.parent))
        assert len({row[0] for row in rows}) == len(GATES)
        assert not [row for row in rows if row[1:3] != ("ok", "right")]


@pytest.mark.parametrize("gate", GATES[:3])
def test_the_exact_probe_sees_a_dropped_tail_and_another_gate(backend, gate):
    p = Problem.of(256, 8, 4096, "T", dtype=DType.BF16, epilogue=gate)
    shape = small_batch.Shape(1, 1, 1, 8, 1, 2)
    other = Epilogue.GEGLU if gate is Epilogue.SWIGLU else Epilogue.SWIGLU
    with open_bench(backend, p, Conditions()) as bench:
        for built_for in (p, replace(p, k=p.k - 1), replace(p, epilogue=other)):
            fault = bench.check.exact(small_batch.plan(request_for(built_for, 80), shape))
            assert (fault is None) == (built_for == p), fault


def test_a_range_under_overlap_is_tuned_and_verifies(backend):
    p = Problem.of(4096, 200, 1024, "T", dtype=DType.BF16, epilogue=Epilogue.BIAS_SWIGLU)
    conditions = Conditions(workspace_bytes=1 << 20, overlap=True)
    result = sweep_range(TokenRange(p, 1), backend, conditions, effort=Effort.QUICK)
    assert result.intervals[0].library and not result.warnings
    for tokens in (1, 13, 50, 99, 113, 199):
        assert verify_count(result, tokens, backend).status == "ok"
