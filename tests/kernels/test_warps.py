"""The pipeline on mma.sync: on the emulator, and compiled for each card that takes it."""

import random
from dataclasses import replace

import pytest

from tests import cpp
from tests.kernels.by_warps import CONDITIONS, KINDS, experts_cases, linear_cases
from tests.standins.emulator import emulated
from tests.standins.gpu import make_backend
from tests.standins.library import request_for
from tuner.config import read_layer
from tuner.core.plans.header import joined
from tuner.core.plans.plan import kernels_of
from tuner.kernels.linear import pipeline
from tuner.tuning.measure.bench import open_bench

ROOM = {80: 163 << 10, 86: 99 << 10, 89: 99 << 10, 100: 227 << 10, 120: 99 << 10}
# Cards that have the same instructions for this pipeline each compile half of the kernels.
EVEN, ODD = slice(0, None, 2), slice(1, None, 2)
SHARES = {80: EVEN, 86: ODD, 89: slice(None), 100: EVEN, 120: ODD}
SMALL_WORKSPACE = replace(CONDITIONS, workspace_bytes=1 << 20)


@pytest.fixture(scope="module")
def cases():
    return [*linear_cases(89), *experts_cases(89, [KINDS[4], KINDS[2]])]


def test_the_cases_cover_each_choice(cases):
    summaries = " ".join(plan.summary for _, plan in cases)
    for words in (
        "warps of 16",
        "warps of 32",
        "warps of 64",
        "teams",
        "parts",
        "stays",
        "rounded",
    ):
        assert words in summaries
    assert any(x.grain > 1 for _, plan in cases for x in plan.launches)
    assert {p.epilogue.is_gated for p, plan in cases if "parts" in plan.summary} == {False, True}


def test_each_is_right_at_its_count_and_at_fewer(cases, tmp_path):
    backend = emulated(make_backend(), tmp_path)
    backend.compiler.start(x for _, plan in cases for x in kernels_of(plan))
    for p, plan in cases:
        with open_bench(backend, p, SMALL_WORKSPACE) as bench:
            assert bench.check.full(plan) is None, (p, plan.summary)
        with open_bench(backend, replace(p, n=3), SMALL_WORKSPACE) as bench:
            assert bench.check.exact(plan) is None, (p, plan.summary)


@pytest.mark.parametrize("architecture", ROOM)
def test_they_compile_for_each_card(cases, architecture, tmp_path):
    kernels = [x for _, plan in cases for x in kernels_of(plan) if x.architecture <= architecture]
    headers = dict.fromkeys(header for kernel in kernels for header in kernel.headers)
    text = joined(headers) + "\n".join(x.instance for x in kernels[SHARES[architecture]])
    (source := tmp_path / "all.cu").write_text(f"#define GEMM_TUNED_KERNEL __global__\n{text}")
    cpp.nvcc(f"-arch=sm_{architecture}", "-cubin", source, "-o", tmp_path / "all.cubin")
    assert len(kernels) > len(cases) - 2


@pytest.mark.parametrize(("architecture", "room"), ROOM.items())
def test_every_size_has_shapes_that_fit_the_card(architecture, room):
    rng = random.Random(architecture)
    for kind in KINDS[::2]:
        sizes = {x: rng.choice([128, 4096, 14336]) for x in ("in_features", "out_features")}
        p = read_layer(sizes | kind).problem(rng.randint(9, 256))
        request = request_for(p, architecture)
        launches = [
            x for s in pipeline.variants(request) for x in pipeline.plan(request, s).launches
        ]
        assert launches and max(x.shared_bytes for x in launches) <= room, p
        assert {(x.cluster, x.kernel.specific) for x in launches} == {(1, False)}
