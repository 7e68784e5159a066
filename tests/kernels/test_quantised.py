"""Quantised layers on the emulator: every family and the default, from C++ and from Python."""

import re
from dataclasses import replace

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn

from tests import cpp, matrix
from tests.kernels import byte_values, four_bit_values
from tests.kernels.quantised import (
    COUNTS,
    ENDS_WITH_TILES,
    FEW_TOKENS,
    WORKSPACE,
    generate_quantised,
)
from tests.kernels.variety import compile_varied
from tests.standins.arithmetic import numbers
from tests.standins.emulator import build_driver, emulated
from tests.standins.gpu import Array, make_backend
from tuner import InputError, Packed, Runtime, backends
from tuner.backends.runner import default_kernels
from tuner.config import load_config
from tuner.core.plans.plan import DEFAULT, kernels_of
from tuner.tuning.measure.bench import open_bench

ON_HOST = lambda *x: Array(x[-1]), lambda x: x.host


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("quantised")


@pytest.fixture(scope="module")
def plans(folder):
    return generate_quantised(folder)


@pytest.fixture(scope="module")
def drive(folder, plans, standin_cuda):
    program = build_driver(folder, standin_cuda)
    return lambda *flags, **environment: cpp.outcomes(cpp.run(program, *flags, **environment))


@pytest.fixture(scope="module")
def emulator(folder):
    return emulated(make_backend(), folder)


@pytest.fixture(scope="module")
def backend(emulator, folder, plans):
    """All of the config's kernels are compiled at once."""
    workspace = load_config(folder / "model.yaml").conditions.workspace_bytes
    every = ([*kernels_of(plan), *default_kernels(p, workspace)] for p, plan in plans.items())
    emulator.compiler.take_rendered(x for kernels in every for x in kernels)
    return emulator


def test_the_config_has_pieces_shares_and_tails(plans):
    assert any(len(plan.library_calls) > 2 for plan in plans.values())
    assert any(0 < plan.sharing.tokens < p.n for p, plan in plans.items())
    assert any(0 < plan.sharing.tail_tokens < p.n for p, plan in plans.items())


def test_some_rings_wrap_inside_a_cluster(tmp_path):
    """Only such a ring can show a sanitizer a stage that is freed too early."""
    plans = generate_quantised(tmp_path, sizes=FEW_TOKENS, counts={"pipeline": COUNTS["pipeline"]})
    wrapping = set()
    for p, plan in plans.items():
        stages, depth = map(int, re.search(r"(\d+) stages of (\d+)", plan.summary).groups())
        if p.k > stages * depth * (cluster := plan.launches[0].cluster):
            wrapping.add(cluster > 1)
    assert wrapping == {False, True}


def test_each_plan_and_default_passes_the_full_check(backend, folder, plans):
    conditions = replace(load_config(folder / "model.yaml").conditions, cache="warm")
    for p, plan in plans.items():
        with open_bench(backend, p, conditions) as bench:
            assert (bench.check.full(plan), bench.check.full(DEFAULT)) == (None, None), p


@pytest.mark.parametrize(
    ("flags", "words"),
    [("insist in_place", "the generated"), ("offset=1 every=4", "misaligned; the default")],
)
def test_cpp_runs_them(drive, flags, words):
    rows = drive(*flags.split())
    assert {row[1:3] for row in rows} == {("ok", "right")} and all(words in row[3] for row in rows)


def test_cpp_pads_into_spare_rows_if_it_may(drive):
    """Each layer has two rows, whose middles need padding. Their ends would pad beyond them."""
    rows = drive("insist", "spare=3")
    assert {row[1:3] for row in rows} == {("ok", "right")}
    padded = [layer for layer, _, _, why, _ in rows if "wrote spare rows" in why]
    # Not library98, whose residual has none to spare, nor library99, whose x has none.
    assert padded == ["library97"] * 2 + ["usual0"] * 2 + [ENDS_WITH_TILES] * 2


def test_the_library_chooses_only_with_the_workspace_that_it_was_tuned_with(drive, module):
    place = [row.layer for row in module.tables[0].rows].index("usual1")
    for bytes_, words in [(WORKSPACE - 256, "too small"), (2 * WORKSPACE, "generated steps")]:
        layer, *outcome, why, _ = drive(f"every={place}", f"workspace={bytes_}")[-1]
        assert (layer, outcome) == ("usual1", ["ok", "right"]) and words in why


def test_an_older_cublas_keeps_our_kernels_and_has_the_default_for_the_rest(drive):
    for layer, *outcome, why, _ in drive("every=5", STANDIN_VERSION=120800):
        assert outcome == ["ok", "right"]
        assert ("the default runs" in why) == layer.startswith(("library", "usual", "widened"))


@pytest.mark.parametrize(
    ("flags", "environment", "words"),
    [
        ("off every=5 workspace=256", {}, "too small to widen"),
        ("off every=5", {"STANDIN_THREADS": 1}, "compiled"),
    ],
)
def test_cpp_says_why_it_cannot(drive, flags, environment, words):
    for _, status, untouched, why, _ in drive(*flags.split(), **environment):
        assert words in status and words in why and untouched == "right"


@pytest.fixture
def module(backend, folder, import_file, monkeypatch):
    monkeypatch.setattr(backends, "open_backend", lambda *_: backend)
    return import_file(folder / "model.py")


def test_python_runs_them(module):
    rt = Runtime(module, mode="insist")
    for row, p in matrix.rows_and_problems(module):
        assert matrix.is_right(rt, module, row, p, *ON_HOST, stream=0), p


def test_the_default_takes_any_count_strides_and_alignment(module):
    rt = Runtime(module)
    for row, p in [*matrix.rows_and_problems(module)][::5]:
        other = replace(p, n=p.n + 1, ldb=p.ldb + 3, ldc=p.ldc + 1)
        assert matrix.is_right(rt, module, row, other, *ON_HOST, offset=1, stream=0), other
        assert "the default ran" in rt.last_call().reason


@pytest.mark.parametrize("check", [*byte_values.CHECKS, *four_bit_values.CHECKS])
def test_values(emulator, check):
    check(emulator)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"weight": "bare"}, "is fp8_block, so its weight must come from `tuner.pack`"),
        ({"quantization": "fp8_channel"}, "but this weight is fp8_channel"),
        ({"scales": numbers(2, 1)}, r"scales to be contiguous fp32 \(2, 2\), not fp32 \(2, 1\)"),
        ({"scales": numbers(2, 2, dtype=bfloat16)}, r"fp32 \(2, 2\), not bf16"),
        ({"scales": numbers(2, 2).T}, "its strides are"),
        (
            {"array": numbers(144, 136, dtype=float8_e4m3fn).T},
            "its weight to be contiguous.*but its strides",
        ),
        ({"x_scales": None}, r"x_scales to be contiguous fp32 \(3, 2\)$"),
        ({"x_scales": numbers(3)}, r"x_scales to be contiguous fp32 \(3, 2\), not fp32 \(3,\)"),
        ({"x_scales": numbers(3, 2, offset=1)}, "x_scales is not aligned to 16 bytes"),
        ({"scale_x": numbers(1)}, "takes no scale_x"),
    ],
)
def test_bad_scales_are_named(module, changes, words):
    given = {"array": numbers(136, 144, dtype=float8_e4m3fn), "scales": numbers(2, 2)}
    given |= {"quantization": "fp8_block", "x_scales": numbers(3, 2), "scale_x": None} | changes
    given = {key: Array(x) if isinstance(x, np.ndarray) else x for key, x in given.items()}
    array, x = given.pop("array"), Array(numbers(3, 144, dtype=float8_e4m3fn))
    packed = Packed(given.pop("quantization"), array, given.pop("scales"))
    weight, y = (
        array if given.pop("weight", None) else packed,
        Array(numbers(3, 136, dtype=bfloat16)),
    )
    with pytest.raises(InputError, match=words):
        Runtime(module).linear("library99", x, weight, out=y, stream=0, **given)


@pytest.mark.parametrize("architecture", ["80", "90a", "120"])
def test_nvcc_compiles_them(folder, plans, architecture):
    compile_varied(folder, architecture)
