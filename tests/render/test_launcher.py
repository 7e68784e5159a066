"""gemm_tuned.hpp, compiled against real headers and run on a stand-in cuBLAS."""

from dataclasses import replace
from functools import cache

import pytest

from tests import cpp
from tests.standins.gpu import TARGET
from tests.standins.library import FAST, SPLIT, request_for
from tests.standins.results import beaten, generate, make_result
from tuner.core.plans.plan import DEFAULT, Classic, Lt
from tuner.kernels.linear import scale_modes

EVERY_ATTRIBUTE = Lt(
    algo=66,
    tile=312,
    split_k=3,
    reduction=2,
    swizzle=1,
    option=5,
    stages=35,
    inner_shape=4,
    cluster=7,
)
PLANS = {
    "plain": EVERY_ATTRIBUTE,
    "odd": DEFAULT,
    "tensor": Classic(algo=104),
    "heads": Lt(algo=7),  # the stand-in's check refuses this one,
    "shared": Lt(algo=8),  # and this one fails when it is launched
    "tail": SPLIT,
}
OTHER = """
    {in_features: 2, out_features: 3, dtype: fp32, layers: [
      {name: small, tokens: 1},
      {name: fused, tokens: [1..8, 7, 6..12], epilogue: bias, residual: true}]}
"""
PLAIN = "gemm_ex -1 compute 68 workspace 33554432"
UNSPLIT = "lt 21 5 1 0 0 0 0 0 0"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    def result_of(call):
        plan = PLANS.get(call.layer, FAST)
        return make_result(call.problem, plan, default_is_wrong=call.layer == "tail")

    folder = tmp_path_factory.mktemp("launcher")
    generate(cpp.ROOT / "tests/awkward.yaml", folder, result_of)
    other = folder / "other.yaml"
    other.write_text(OTHER)
    generate(other, folder)
    return folder


@pytest.fixture(scope="module")
def cuda(standin_cuda):
    return replace(cpp.toolkit(13), libraries=[standin_cuda])


@pytest.fixture(scope="module")
def drive(folder, cuda):
    program = cpp.build_drive(folder, [*cpp.SANITIZED, *cuda.compile_flags], cuda.link_flags)

    @cache
    def drive(*flags, **environment):
        rows = cpp.outcomes(cpp.run(program, *flags, **environment))
        assert len(rows) == 40 and {row[2] for row in rows} == {"right"}
        return {layer: (status, why, ran) for layer, status, _, why, ran in rows}

    return drive


@pytest.mark.parametrize("major", [12, 13])
def test_it_compiles_and_links_against_real_cublas(folder, tmp_path, major):
    cuda = cpp.toolkit(major)
    (tmp_path / "twice.cpp").write_text('#include "gemm_tuned.hpp"\n' * 2)
    flags = ["-O2", "-DREAL_GPU", *cuda.compile_flags]
    cpp.build_drive(folder, flags, ["-I", folder, tmp_path / "twice.cpp", *cuda.link_flags])


def test_each_kind_of_plan_reaches_the_library(drive):
    ran = {layer: outcome[2] for layer, outcome in drive().items()}
    assert ran["plain"] == "lt 66 312 3 2 1 5 35 4 7"
    assert ran["tensor"] == "gemm_ex 104 compute 77 workspace 33554432"
    assert ran["odd"] == ran["heads"] == ran["shared"] == PLAIN
    assert ran["tail"] == "lt 66 15 2 2 0 0 0 0 2"


@pytest.mark.parametrize(
    ("flags", "environment", "reason"),
    [
        ([], {"STANDIN_VERSION": 130200}, "cuBLAS 13.2.0; tuned for Stand-in GPU"),
        ([], {"STANDIN_DEVICE": "NVIDIA H200"}, "no table for NVIDIA H200 (sm_90, 132 SMs)"),
        ([], {"NVIDIA_TF32_OVERRIDE": 0}, "13.1.0 + NVIDIA_TF32_OVERRIDE=0; tuned for"),
        (["offset=1"], {}, "a pointer is misaligned"),
        (["off"], {}, "the mode is off"),
    ],
)
def test_a_miss_takes_the_default_and_says_why(drive, flags, environment, reason):
    outcomes = drive(*flags, **environment)
    status, why, ran = outcomes["plain"]
    assert (status, ran) == ("ok", PLAIN) and reason in why
    assert outcomes["tail"][2] == UNSPLIT and "K is not split" in outcomes["tail"][1]
    assert drive(*flags, "require", **environment)["plain"][2] == (
        PLAIN if "off" in flags else None
    )


def test_a_borrowed_workspace_serves_the_plans_that_fit(drive):
    outcomes = drive("workspace=1024")
    assert outcomes["sliced"][2].startswith("lt 66 18")
    assert "too small" in outcomes["plain"][1]
    assert outcomes["plain"][2] == "gemm_ex -1 compute 68 workspace 1024"


@pytest.mark.parametrize("flags", [["in_place"], ["row_major"]])
def test_residuals_in_place_and_row_major_calls_find_their_rows(drive, flags):
    assert {status for status, _, _ in drive(*flags).values()} == {"ok"}
    assert drive(*flags)["fp8_out"][2].startswith("lt 66 18")


def test_where_gemm_ex_will_not_do_the_default_is_the_first_heuristic(drive):
    outcomes = drive("off")
    assert {outcomes[x][2] for x in ("ranged", "gelu", "fp8")} == {"lt 66 15 4 2 0 0 0 0 0"}
    assert outcomes["whole"][2].startswith("gemm_ex -1 compute 72")


@pytest.mark.parametrize("version", [130501, 130600])
def test_asking_the_heuristic_spoils_no_capture(drive, version):
    outcomes = drive(STANDIN_VERSION=version, STANDIN_CAPTURING=1)
    assert {status for status, _, _ in outcomes.values()} == {"ok"}
    assert (outcomes["gelu"][2], outcomes["tail"][2]) == ("lt 66 15 4 2 0 0 0 0 0", UNSPLIT)


def test_scale_modes_go_by_the_version(tmp_path, cuda):
    def result_of(call):
        plan = scale_modes.plan(request_for(call.problem), direct=True)
        (product,) = plan.steps
        return beaten(call.problem, replace(plan, steps=(replace(product, plan=FAST),)))

    layer = "name: up, in_features: 32, out_features: 16, tokens: 4, quantization: fp8_channel"
    (config := tmp_path / "model.yaml").write_text(f"- {{{layer}, dtype: fp8_e4m3}}")
    generate(
        config, tmp_path, result_of, [replace(TARGET, version=x) for x in ("12.8.4", "12.9.0")]
    )
    program = cpp.build_drive(tmp_path, [*cpp.SANITIZED, *cuda.compile_flags], cuda.link_flags)
    (old,), (new,) = (cpp.outcomes(cpp.run(program, STANDIN_VERSION=x)) for x in (120804, 120900))
    assert new[1:3] == ("ok", "right") and new[4].startswith("lt 66")
    assert old[1] != "ok" and old[4] is None  # this program has no kernels for the default


def test_contexts_on_several_threads_share_nothing(folder, cuda):
    program = cpp.build_drive(folder, ["-fsanitize=thread", *cuda.compile_flags], cuda.link_flags)
    assert cpp.run(program, "threads=4").count("| ok | right |") == 4 * 40


def test_the_rest_of_the_interface(folder, cuda):
    flags = *cpp.SANITIZED, "-I", folder, *cuda.compile_flags
    cpp.gxx(*flags, cpp.HERE / "calls.cpp", "-o", folder / "calls", *cuda.link_flags)
    assert cpp.run(folder / "calls").count("ran lt") == 3
