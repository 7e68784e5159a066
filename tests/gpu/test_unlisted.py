"""Counts that were not tuned, and the pipeline of older cards, on the card."""

import shutil
from contextlib import closing
from dataclasses import replace

import pytest

from benchmarks.older_cards import posing_as
from tests import matrix
from tests.conftest import BANDS_OF
from tests.gpu.arrays import Cupy
from tests.gpu.test_quantised import build
from tests.kernels import by_warps
from tests.kernels.quantised import generate_quantised
from tests.kernels.unlisted import LARGE, REACH, generate_unlisted
from tuner import Runtime
from tuner.config import read_layer
from tuner.core.plans.plan import kernels_of
from tuner.kernels.cards import ANY_CARD, HOPPER
from tuner.tuning.measure.bench import open_benches

pytestmark = pytest.mark.gpu
COUNTS = 3, 9, REACH, 41, 131, 700, 4099
AS_SM_80 = "-gencode=arch=compute_80,code=compute_80"


@pytest.fixture(autouse=True)
def on_hopper(backend):
    if backend.compiler.architecture != HOPPER:
        pytest.skip("only Hopper can run every card's kernels")


def check(backend, cases, counts):
    backend.compiler.start(x for _, plan in cases for x in kernels_of(plan))
    for p, plan in cases:
        with open_benches(backend, p, by_warps.CONDITIONS) as benches:
            for n in counts(p):
                with benches(replace(p, n=n)) as bench:
                    assert bench.check.full(plan) is None, (p, n, plan.summary)


@pytest.mark.parametrize("architecture", [80, 86, 89])
def test_each_format_is_right_as_on_an_older_card(backend, architecture):
    experts = by_warps.experts_cases(architecture, [*by_warps.KINDS[2:], {}], (2816, 1408, 333))
    cases = [*by_warps.linear_cases(architecture, by_warps.LARGE), *experts]
    check(posing_as(backend, architecture), cases, lambda p: (p.n, 77))


@pytest.mark.parametrize("architecture", [HOPPER, ANY_CARD])
@pytest.mark.parametrize(
    "kind", ["none", "fp8_block", "fp8_channel", "int4", "mxfp4", "nvfp4", "int8_channel"]
)
def test_each_band_of_experts_is_right(backend, architecture, kind):
    sizes = {"experts": 24, "top_k": 4, "hidden_size": 1152, "intermediate_size": 896}
    shape = read_layer(sizes | {"dtype": "bf16", "quantization": kind}).problem(1)
    own = backend if architecture == HOPPER else posing_as(backend, architecture)
    for counts, steps in BANDS_OF(shape, by_warps.CONDITIONS.workspace_bytes, architecture):
        ends = counts.first, min(counts.last, 2500)
        check(own, [(replace(shape, n=ends[1]), steps)], lambda _, ends=ends: ends)


@pytest.fixture(scope="module")
def folder(backend, tmp_path_factory, with_bands):
    def plan_part(problem):
        with closing(backend.blas.bind(problem, 0)) as gemm:
            return gemm.unsplit(16)

    generate_unlisted(
        folder := tmp_path_factory.mktemp("unlisted"), backend.target, LARGE, plan_part
    )
    return folder


def test_the_runtime_is_right_at_any_count(folder, import_file):
    module = import_file(folder / "model.py")
    with Runtime(module) as rt:
        assert rt.match().complete
        for (row, p), n in ((x, n) for x in matrix.rows_and_problems(module) for n in COUNTS):
            assert matrix.is_right(rt, module, row, replace(p, n=n), Cupy.to_device, Cupy.to_host)
            assert ("neighbouring" in rt.last_call().reason) == (n == REACH)


@pytest.mark.parametrize("target", ["-gencode=arch=compute_90a,code=sm_90a", AS_SM_80])
def test_cpp_is_too_and_the_sanitizer_finds_nothing(backend, tmp_path, with_bands, target):
    sanitizer = shutil.which("compute-sanitizer") or pytest.skip("needs compute-sanitizer")
    generate_unlisted(tmp_path, replace(backend.target, device="Another GPU"), (640, 200))
    drive = build(backend, tmp_path, target)
    for n in (3, 9, 41, 131, 520):
        drive([sanitizer, "--tool", "memcheck", "--error-exitcode", "1"], f"tokens={n}", "graph")


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_the_sanitizer_finds_nothing_in_pipelines_by_warps(backend, tmp_path, tool):
    sanitizer = shutil.which("compute-sanitizer") or pytest.skip("needs compute-sanitizer")
    sizes = {"pipeline": ([400, 912], [72, 136], [9, 24, 45, "1..20"])}
    config = {"sizes": sizes, "counts": {"pipeline": 8}, "workspace": 8 << 20}
    generate_quantised(tmp_path, backend.target, architecture=89, **config)
    drive = build(backend, tmp_path, "-gencode=arch=compute_89,code=compute_89")
    drive([sanitizer, "--tool", tool, "--error-exitcode", "1"], "insist")
