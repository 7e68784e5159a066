"""The real backend on stand-in libraries, whose fastest solutions are faulty."""

import json

import pytest

from tests import matrix
from tests.standins.results import generate, make_result
from tuner.backends.rocm.limits import exceeded_limit
from tuner.core.plans.plan import DEFAULT, Classic, Solution
from tuner.core.target import Target
from tuner.results.store import Store

CONFIG = """
name: model
layers:
  - {name: plain, m: 24, n: 5, k: 40, passes: all}
  - {name: strided, batch: 3, m: 8, n: 7, k: 16, transa: T}
  - {name: narrow, m: 24, n: 8, k: 40}
  - {name: tensor, m: 8, n: 5, k: 16, dtype: tf32}
  - {name: fused, in_features: 40, out_features: 24, tokens: 5, epilogue: bias_relu}
  - {name: fp8, in_features: 32, out_features: 16, tokens: 4, dtype: fp8_e4m3_fnuz}
"""
ONE = "{name: model, layers: [{name: plain, in_features: 40, out_features: 24, tokens: 5, %s}]}"
TARGET = Target(
    device="Stand-in GPU",
    architecture="gfx942",
    sm_count=4,
    library="rocBLAS",
    version="5.2.0 + hipBLASLt 1.2.2.abc123",
)
ROCBLAS_BEST, NARROW, LT_BEST = Classic(algo=-12), Solution(algo=204), Solution(algo=0)


@pytest.fixture(scope="module")
def tuned(standin, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    return folder, standin.tune(folder, CONFIG)[1]


@pytest.fixture(scope="module")
def drive(standin, tuned):
    program = standin.build_drive(tuned[0])

    def drive(*flags, **settings):
        rows = program(*flags, **settings)
        assert {row[2] for row in rows} == {"right"}
        return {layer: (status, why, ran) for layer, status, _, why, ran in reversed(rows)}

    return drive


def test_the_fastest_right_solution_wins(tuned):
    folder, results = tuned
    assert [*Store(folder).load_all()] == [TARGET]
    assert TARGET.name == "stand-in-gpu-gfx942-4cu-rocblas-5.2.0-hipblaslt-1.2.2.abc123"
    for (p, _), result in results.items():
        usual = ROCBLAS_BEST if p.is_classic else LT_BEST
        assert result.winner.plan == (usual if p.n % 4 else NARROW), p
        assert result.classic_id == (-12 if p.is_classic else 0)
        assert (result.default.microseconds, result.warnings, result.families) == (1000, (), {})


def test_faulty_solutions_are_rejected_with_the_reason(tuned):
    result = next(x for (p, _), x in tuned[1].items() if p.batch == 3)
    reasons = {reject.summary: reject.reason for reject in result.rejects}
    assert "returned status 6" in reasons.pop("hipBLASLt solution 201")
    assert "a stand-in's refusal" in reasons.pop("rocBLAS solution -14")
    wrong = {"rocBLAS solution -13", "rocBLAS solution -15", "hipBLASLt solution 200"}
    assert reasons.keys() == wrong and all("exact probe" in why for why in reasons.values())


def test_the_header_calls_the_winners(drive, tuned):
    assert {layer: ran for layer, (_, _, ran) in drive("require").items()} == {
        "plain": "rocblas -12",
        "strided": "rocblas -12",
        "narrow": "hipblaslt 204",
        "tensor": "rocblas xf32 -12",
        "fused": "hipblaslt 0",
        "fp8": "hipblaslt 204",
    }
    assert "std::array<int, 3> plain{-12, -12, -12}" in (tuned[0] / "model.hpp").read_text()


ELSEWHERE = [
    ({"STANDIN_ROCBLAS_COMMIT": "f00"}, "with rocBLAS 5.2.0.f00 + hipBLASLt 1.2.2.abc123;"),
    ({"STANDIN_HIPBLASLT_COMMIT": ""}, "with rocBLAS 5.2.0 + hipBLASLt 1.2.2;"),
    ({"ROCBLAS_USE_HIPBLASLT": "no"}, "abc123 + ROCBLAS_USE_HIPBLASLT=0;"),
    ({"HIPBLASLT_TENSILE_LIBPATH": "x"}, "abc123 + HIPBLASLT_TENSILE_LIBPATH;"),
    ({"STANDIN_UNITS": 5}, "no table for Stand-in GPU (gfx942, 5 CUs)"),
]


@pytest.mark.parametrize(("settings", "reason"), ELSEWHERE)
def test_on_another_target_both_languages_take_the_default(drive, standin, tuned, settings, reason):
    outcomes = drive(**settings)
    assert (outcomes["plain"][2], outcomes["fused"][2]) == ("rocblas 0", "hipblaslt 100")
    assert reason in outcomes["plain"][1]
    calls = json.loads(standin.having(**settings).program("every_row", tuned[0], "prefer"))
    assert all(right is True and reason in why for _, right, why in calls)


@pytest.mark.parametrize(("index", "layer"), [(-12, "plain"), (204, "narrow")])
def test_a_solution_that_no_longer_runs_gives_way(drive, standin, tuned, index, layer):
    assert drive(STANDIN_RETIRED=index)[layer][::2] == ("ok", "rocblas 0")
    assert drive("require", STANDIN_RETIRED=index)[layer][0] != "ok"
    calls = standin.having(STANDIN_RETIRED=index).program("every_row", tuned[0], "prefer")
    _, right, why = next(call for call in json.loads(calls) if call[0] == layer)
    assert right is True and "refuses the stored plan" in why


def test_pointers_less_aligned_than_in_tuning_take_the_default(drive):
    assert drive("offset=32")["plain"][1:] == (
        "a pointer is misaligned; the default runs",
        "rocblas 0",
    )
    assert drive("offset=128")["plain"][2] == "rocblas -12"


def test_a_borrowed_workspace_serves_the_solutions_that_fit(drive):
    outcomes = drive("workspace=1024")
    assert outcomes["fused"][2] == "hipblaslt 0"
    assert outcomes["narrow"][2] == "rocblas 0" and "too small" in outcomes["narrow"][1]


def test_with_no_gpu_a_context_fails_and_the_program_goes_on(drive):
    assert drive(STANDIN_COUNT_STATUS=100)["plain"][0] == "the stand-in failed"


@pytest.mark.parametrize("keys", ["", "epilogue: bias"])
def test_with_empty_lists_the_default_stays(standin, tmp_path, keys):
    (result,) = standin.having(STANDIN_EMPTY=1).tune(tmp_path, ONE % keys)[1].values()
    assert (result.winner.plan, result.classic_id) == (DEFAULT, 0)


def test_with_no_workspace_only_solutions_that_need_none_run(standin, tmp_path):
    config = "{name: model, workspace: 0, layers: [{name: plain, m: 24, n: 8, k: 40}]}"
    (result,) = standin.tune(tmp_path, config)[1].values()
    assert result.winner.plan == ROCBLAS_BEST
    assert standin.build_drive(tmp_path)("require")[0][4] == "rocblas -12"


def test_a_wrong_default_never_runs(standin, tmp_path):
    spoilt = standin.having(STANDIN_WRONG_DEFAULT=1)
    assert "the default is wrong" in spoilt.tune(tmp_path, ONE % "")[0]
    drive = spoilt.build_drive(tmp_path)
    assert drive()[0][1:3] == ("ok", "right")
    ((_, status, _, why, ran),) = drive("offset=1")
    assert "no plan is known to be safe" in status and "nothing runs" in why and not ran
    assert "no plan is known to be safe" in spoilt.program("every_row", tmp_path, "off")


@pytest.mark.parametrize(("architecture", "refused"), [("gfx942", True), ("gfx950", False)])
def test_a_wrong_default_is_suspected_on_its_architecture_alone(
    standin, tmp_path, architecture, refused
):
    (config := tmp_path / "model.yaml").write_text(ONE % "")
    generate(config, tmp_path, lambda x: make_result(x.problem, ROCBLAS_BEST, None, True), [TARGET])
    other = standin.having(STANDIN_UNITS=5, STANDIN_ARCHITECTURE=architecture)
    for said in (other.build_drive(tmp_path)()[0][1], other.program("every_row", tmp_path, "off")):
        assert ("no plan is known to be safe" in said) == refused


@pytest.mark.parametrize(("architecture", "passes"), [("gfx90a", True), ("gfx942", False)])
def test_only_mi200_may_read_subnormals_as_zero(standin, tmp_path, architecture, passes):
    card = standin.having(STANDIN_FLUSHES=1, STANDIN_ARCHITECTURE=architecture)
    config = "[{m: 8192, n: 3, k: 8, out_dtype: fp32}]"
    said, _ = card.tune(tmp_path, config, "--effort", "quick", code=0 if passes else 1)
    assert ("wrong on random data" not in said) == passes


def test_a_capture_needs_one_earlier_call_on_its_stream(standin, tuned):
    first, later, holds = standin.program("in_a_capture", tuned[0]).splitlines()
    assert "first call must come before any capture" in first and later == holds == "True"


def test_verify_runs_no_rocblas_solution_but_the_stored_one(standin, tuned):
    arguments = "verify", tuned[0] / "model.yaml", "--out", tuned[0], "--only", "strided"
    lines = standin.having(STANDIN_TRACE=1).tuner(*arguments).stdout.splitlines()
    assert {x for x in lines if x.startswith("ran rocblas")} == {"ran rocblas 0", "ran rocblas -12"}


@pytest.mark.parametrize(
    ("architecture", "layer", "reason"),
    [
        ("gfx1030", "fused", "does not run on this card"),
        ("gfx906", "fused", "does not run on this card"),
        ("gfx90a", "fp8", "this card has no FP8"),
        ("gfx950", "fp8", "another kind of FP8"),
    ],
)
def test_the_header_names_what_a_card_cannot_run(drive, architecture, layer, reason):
    outcomes = drive(STANDIN_ARCHITECTURE=architecture)
    assert reason in outcomes[layer][0] and outcomes["plain"][0] == "ok"


def test_a_range_keeps_a_solution_only_at_counts_that_it_runs(standin, tmp_path):
    config = ONE.replace("tokens: 5", "tokens: 1..40") % "epilogue: bias"
    (result,) = standin.tune(tmp_path, config, "--effort", "quick")[1].values()
    for interval in result.intervals:
        fits = interval.first == interval.last and interval.last % 4 == 0
        assert interval.winner.plan in (LT_BEST, *[NARROW] * fits), interval


def test_the_header_asks_about_each_count_before_it_launches(standin, tmp_path):
    (config := tmp_path / "model.yaml").write_text(ONE.replace("tokens: 5", "tokens: 1..8") % "")
    generate(config, tmp_path, lambda call: make_result(call.problem, NARROW), [TARGET])
    rows = standin.build_drive(tmp_path)()
    assert [row[4] for row in rows] == ["rocblas 0", "rocblas 0", "hipblaslt 204"] * 2


@pytest.mark.parametrize(
    ("architecture", "keys", "reason"),
    [
        ("gfx942", "dtype: fp8_e4m3", "another kind of FP8, with other bits; use fp8_e4m3_fnuz"),
        ("gfx950", "dtype: fp8_e5m2_fnuz", "use fp8_e4m3 or fp8_e5m2\n"),
        ("gfx90a", "dtype: fp8_e4m3", "gfx90a has no FP8"),
        ("gfx1030", "epilogue: bias", "does not run on gfx1030"),
        ("gfx942", "dtype: complex64, epilogue: bias", "no complex types"),
        ("gfx942", "dtype: int8, out_dtype: fp32", "only into int32"),
    ],
)
def test_what_a_card_cannot_run_is_named(standin, tmp_path, architecture, keys, reason):
    card = standin.having(STANDIN_ARCHITECTURE=architecture)
    assert reason in card.tune(tmp_path, ONE % keys, code=1)[0]


def test_a_card_without_hipblaslt_still_tunes_rocblas(standin, tmp_path):
    (result,) = standin.having(STANDIN_ARCHITECTURE="gfx1030").tune(tmp_path, ONE % "")[1].values()
    assert result.winner.plan == ROCBLAS_BEST


@pytest.mark.parametrize(("architecture", "every"), [("gfx942", 7), ("gfx950", 11)])
def test_types_transposes_and_epilogues_in_both_languages(standin, tmp_path, architecture, every):
    def result_of(call):
        p = call.problem
        plan = ROCBLAS_BEST if p.is_classic and (p.batch > 1 or p.dtype.is_complex) else LT_BEST
        return None if exceeded_limit(p, architecture) else make_result(p, plan, conditions)

    config = matrix.write_config(tmp_path, every, fnuz=architecture == "gfx942")
    conditions = generate(config, tmp_path, lambda _: None).conditions
    generate(config, tmp_path, result_of, [Target(**vars(TARGET) | {"architecture": architecture})])
    card = standin.having(STANDIN_ARCHITECTURE=architecture)
    rows = card.build_drive(tmp_path)("require")
    assert len(rows) > 100 and {row[1:3] for row in rows} == {("ok", "right")}
    assert {right for _, right, _ in json.loads(card.program("every_row", tmp_path))} == {True}


def test_the_classic_sweep_is_of_rocblas_indices(standin):
    *lines, last = standin.program("classic").splitlines()
    assert json.loads(last) == {
        "ids": [[-12] * 3] * 2,
        "called": [-16, -15, -14, -13, -12, 0, 5],
        "plans": ["rocBLAS solution -12", *["hipBLASLt solution 204", "rocBLAS solution -12"]],
    }
    assert lines[1:8] == [
        *("algo-0: 1.000ms", "algo--16: 1.200ms", "algo--15: 0.050ms"),
        "algo--14: rocblas_gemm_ex returned a stand-in's refusal",
        *("algo--13: 0.200ms", "algo--12: 0.700ms", "algo-5: 0.900ms"),
    ]


@pytest.mark.parametrize(("stalls", "taken"), [(3, 1000), (8, 1500)])
def test_a_timing_that_waited_for_the_host_is_taken_again(standin, stalls, taken):
    printed = standin.program("timings_with_stalls", *[500] * stalls)
    assert [*map(float, printed.split())] == [1000, taken]


def test_explain_and_report_read_the_results(standin, tuned):
    config, out = tuned[0] / "model.yaml", ("--out", tuned[0])
    said = standin.tuner("explain", config, "strided", *out).stdout
    assert "rocBLAS solution -12" in said and "waves" not in said
    assert "hipBLASLt solution 204" in standin.tuner("report", config, *out).stdout
