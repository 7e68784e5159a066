"""Every type, transpose, layout, epilogue and pass, through the header and through the runtime."""

from contextlib import closing
from functools import cache
from itertools import product

import pytest

from tests import matrix
from tests.gpu.arrays import Cupy, Torch
from tests.standins.results import generate, make_result
from tuner import Runtime
from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.errors import PlanError
from tuner.core.plans.plan import DEFAULT
from tuner.core.problem import Problem
from tuner.core.target import Conditions
from tuner.tuning.measure.bench import open_bench

pytestmark = pytest.mark.gpu
WARM = Conditions(cache="warm")


@pytest.fixture(scope="module")
def table(backend, tmp_path_factory):
    """Pins one of the library's suggestions on each problem that the card supports."""
    folder, surprises = tmp_path_factory.mktemp("matrix"), []

    @cache
    def result_for(problem):
        with open_bench(backend, problem, WARM) as bench:
            limit = bench.gemm.limits()
            try:
                bench.kernels(DEFAULT)
            except PlanError as error:
                surprises.extend([] if limit else [f"{problem} is refused with no reason: {error}"])
                return None
            if fault := bench.check.full(DEFAULT):
                surprises.append(f"{problem}: {fault}")
            plans = filter(bench.gemm.accepts, reversed(bench.gemm.heuristics(2)))
            plan = next((plan for plan in plans if not bench.check.full(plan)), DEFAULT)
        return make_result(problem, plan, WARM)

    generate(matrix.write_config(folder), folder, lambda x: result_for(x.problem), [backend.target])
    return folder, surprises


def test_each_problem_passes_the_check_or_is_refused_for_a_known_reason(table):
    assert not table[1], "\n".join(table[1])


@pytest.fixture(scope="module")
def drive(table, build):
    return build(table[0])


@pytest.mark.parametrize("flags", [["require"], ["require", "row_major", "in_place"], ["off"]])
def test_cpp(drive, flags):
    rows = drive(*flags)
    wrong = [str(row) for row in rows if row[1:3] != ("ok", "right")]
    assert len(rows) > 500 and not wrong, "\n".join(wrong)


@pytest.mark.parametrize(
    ("library", "mode"), [(Cupy, "require"), (Torch, "require"), (Cupy, "off")]
)
def test_python(table, import_file, library, mode):
    pytest.importorskip(library.__name__.lower())
    module = import_file(table[0] / "model.py")
    calls = [*matrix.rows_and_problems(module)]
    with Runtime(module, mode=mode) as rt:
        moves = library.to_device, library.to_host
        wrong = [
            str(p)
            for row, p in calls
            if not matrix.is_right(rt, module, row, p, *moves, in_place=library is Torch)
        ]
    assert len(calls) > 500 and not wrong, "\n".join(wrong)


def test_16_bit_inputs_may_be_misaligned_whatever_the_output_and_epilogue(backend):
    epilogues = (x for x in Epilogue if not (x.is_gated or x.needs_experts))
    for dtype, epilogue, n in product((DType.BF16, DType.FP16), epilogues, (1, 65)):
        for out in (dtype, DType.FP32):
            p = Problem.of(333, n, 387, "T", dtype=dtype, out_dtype=out, epilogue=epilogue)
            with closing(backend.blas.bind(p, 0)) as gemm:
                assert gemm.unsplit(dtype.size), p
