import json
import re
from dataclasses import replace

import pytest

from tuner import GemmTest, StridedGemmTest
from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.plans.plan import DEFAULT, Lt
from tuner.core.problem import Problem
from tuner.core.results.result import Effort
from tuner.core.target import Conditions
from tuner.results.store import Store
from tuner.tuning.measure.bench import open_bench
from tuner.tuning.sweep import sweep

pytestmark = pytest.mark.gpu


def test_a_second_run_measures_nothing_and_verify_passes(tuned):
    assert "measured 0 problems" in tuned.run("tune").stderr
    verified = tuned.run("verify", "--json", "--samples", 8)
    assert verified.returncode == 0, verified.stderr
    for problem in json.loads(verified.stdout)["problems"]:
        assert {"winner", "default"} <= problem["microseconds"].keys()


def test_results_name_their_kernels(tuned, backend):
    for result in Store(tuned.out).load(backend.target).values():
        for outcome in getattr(result, "intervals", [result]):
            assert outcome.winner.kernels
            assert all(kernel.name and min(kernel.grid) >= 1 for kernel in outcome.winner.kernels)


def test_a_dropped_tail_of_k_gets_a_right_plan_and_a_warning(tuned, backend):
    if (backend.target.architecture, backend.target.version) != ("sm_90", "13.1.0"):
        pytest.skip("the fault is known in cuBLAS 13.1.0 on sm_90")
    assert re.search(r"warning: tail @1: .* is wrong", tuned.first.stderr)


@pytest.mark.parametrize(
    ("sabotage", "reason"),
    [
        (lambda p: replace(p, m=p.m - 1), "such as nan"),
        (lambda p: replace(p, k=p.k - 1), "wrong on the exact probe"),
        (lambda p: replace(p, m=p.m + 1), "writes outside"),
        (lambda p: replace(p, dtype=DType.TF32, out_dtype=DType.TF32), "wrong on random data"),
    ],
)
def test_the_check_catches_a_different_product(backend, sabotage, reason):
    problem = Problem.of(256, 64, 512, dtype=DType.FP32, lda=260, ldc=260)
    with open_bench(backend, problem, Conditions()) as bench:
        assert bench.check.full(DEFAULT) is None
        bench.runner.close()  # or it would launch as it did before
        bench.runner.library = backend.blas.bind(sabotage(problem), 32 << 20)
        assert reason in bench.check.full(DEFAULT)


@pytest.mark.parametrize(
    ("keywords", "change"),
    [
        ({"epilogue": Epilogue.BIAS_GELU}, {"epilogue": Epilogue.BIAS_RELU}),
        ({"epilogue": Epilogue.BIAS_GELU}, {"k": 496}),
        ({"epilogue": Epilogue.BIAS_RELU}, {"epilogue": Epilogue.BIAS}),
        ({"dtype": DType.FP8_E4M3, "out_dtype": DType.FP8_E4M3}, {"k": 496}),
        ({"dtype": DType.FP8_E4M3}, {"weight_dtype": DType.FP8_E5M2}),
        ({"dtype": DType.INT8}, {"k": 496}),
        ({"dtype": DType.COMPLEX64}, {"transa": "C"}),
    ],
)
def test_the_check_tells_types_and_epilogues_apart(backend, keywords, change):
    problem = Problem.of(256, 64, 512, "T", **keywords)
    with open_bench(backend, problem, Conditions()) as bench:
        assert bench.check.full(DEFAULT) is None
        bench.runner.close()  # or it would launch as it did before
        bench.runner.library = backend.blas.bind(replace(problem, **change), 32 << 20)
        assert "wrong on the exact probe" in bench.check.full(DEFAULT)


def test_partial_sums_in_16_bits_fail_the_exact_probe(backend):
    problem = Problem.of(4096, 64, 14336, "T", dtype=DType.BF16)
    with open_bench(backend, problem, Conditions()) as bench:
        # A 64x64 tile with 64x4 stages, under each of the three reduction schemes.
        plans = {x: Lt(algo=21, tile=15, stages=16, split_k=4, reduction=x) for x in (1, 2, 4)}
        if not all(map(bench.gemm.accepts, plans.values())):
            pytest.skip("this library lacks the algorithm")
        right = {scheme for scheme, plan in plans.items() if not bench.check.exact(plan)}
    assert right == {2}


def test_an_output_of_over_two_billion_elements(backend):
    if backend.device.free_bytes() < 6 << 30:
        pytest.skip("needs 6 GiB")
    with open_bench(backend, Problem.of(32768, 65544, 64), Conditions()) as bench:
        assert bench.check.exact(DEFAULT) is None


@pytest.mark.parametrize("dtype", [DType.FP16, DType.BF16])
def test_adding_to_c_after_rounding_the_product_is_right(backend, dtype):
    problem = Problem.of(2048, 512, 4096, "T", dtype=dtype, accumulate=True)
    with open_bench(backend, problem, Conditions()) as bench:
        assert bench.check.full(bench.gemm.unsplit(256)) is None


def test_no_workspace_and_a_warm_cache(backend):
    conditions = Conditions(workspace_bytes=0, cache="warm")
    result = sweep(Problem.of(256, 16, 4096, "T"), backend, conditions, effort=Effort.QUICK)
    assert result.plans_tried > 8 and not result.rejects


def test_classic_sweep(backend, capsys):
    with GemmTest(768, 384, 512, "N", "T") as test:
        ids = test.test_algo(loops=20)
        assert test.run(3, lambda algo: None) in range(99, 116)
    printed = capsys.readouterr().out
    assert len(re.findall(r"^algo-99: \d+\.\d{3}ms$", printed, re.MULTILINE)) == 4
    if int(backend.target.architecture[3:]) >= 80:
        assert ids == (99, 99, 99) and printed.count("the same kernel") == 3


def test_full_search_from_python_frees_its_buffers(backend):
    with StridedGemmTest(12, 128, 96, 64, "T", "N", dtype="bf16") as test:
        test.tune(effort="quick")
        free = backend.device.free_bytes()
        passes = test.tune(effort="quick")
    assert len(passes) == 3 and all(tuned.speedup >= 1 for tuned in passes)
    assert backend.device.free_bytes() >= free - (64 << 20)


def test_buffers_are_sized_by_the_leading_dimension(backend):
    problem = Problem.of(768, 16, 768, "T", ldb=2304)
    result = sweep(problem, backend, Conditions(), effort=Effort.QUICK)
    assert result.plans_tried > 8 and not result.rejects
