"""Gated layers: their config, their check, and the library's way of running them."""

from dataclasses import replace

import numpy as np
import pytest

from tests import cpp, matrix
from tests.kernels.gated import GATES, generate_gated
from tests.standins.emulator import build_driver, emulated
from tests.standins.gpu import Array
from tests.standins.library import FAST, Library
from tuner import InputError, Runtime, TunerError, backends
from tuner.config import load_config
from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.plans.plan import DEFAULT
from tuner.core.problem import Problem
from tuner.core.target import Conditions
from tuner.kernels.defaults import default_plan
from tuner.tuning.sweep import sweep

LAYER = "- {name: up, in_features: 32, out_features: 48, tokens: 4, epilogue: swiglu%s}"
GATED = Problem.of(48, 4, 256, "T", dtype=DType.BF16, epilogue=Epilogue.BIAS_SWIGLU)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gated")
    generate_gated(folder, plan_for=lambda problem: FAST if problem.n in (64, 70) else DEFAULT)
    return folder


@pytest.fixture(scope="module")
def drive(folder, standin_cuda):
    program = build_driver(folder, standin_cuda)
    return lambda *flags, **environment: cpp.outcomes(cpp.run(program, *flags, **environment))


@pytest.mark.parametrize(
    ("flags", "environment"),
    [("require", {}), ("off", {}), ("workspace=4096", {}), ("", {"STANDIN_DEVICE": "Another"})],
)
def test_cpp_runs_them_in_shares_of_the_workspace(drive, flags, environment):
    rows = drive(*flags.split(), **environment)
    assert len({row[0] for row in rows}) == len(GATES)
    assert {row[1:3] for row in rows} == {("ok", "right")}
    assert all(("the default runs" in row[3]) for row in rows) == (flags != "require")


@pytest.mark.parametrize(
    ("flags", "environment", "words"),
    [("workspace=256", {}, "too small for this gate"), ("", {"STANDIN_THREADS": 1}, "compiled")],
)
def test_cpp_says_why_it_cannot(drive, flags, environment, words):
    for _, status, untouched, why, _ in drive(*flags.split(), **environment):
        assert words in status and words in why and untouched == "right"


@pytest.mark.parametrize("mode", ["insist", "off"])
def test_python_runs_them(folder, use_backend, monkeypatch, import_file, mode):
    backend = emulated(use_backend(), folder / mode)
    (folder / mode).mkdir()
    monkeypatch.setattr(backends, "open_backend", lambda *_: backend)
    module = import_file(folder / "model.py")
    rt = Runtime(module, mode=mode)
    for row, p in matrix.rows_and_problems(module):
        arrays = lambda *x: Array(x[-1]), lambda x: x.host
        assert matrix.is_right(rt, module, row, p, *arrays, stream=0), p


@pytest.mark.parametrize("target", [{}, {"device": "Another"}])
def test_python_says_why_it_cannot(folder, use_backend, import_file, target):
    use_backend(Library(faults={"kernels": "does not compile"}), **target)
    with pytest.warns(UserWarning, match="a gated layer cannot run"):
        rt = Runtime(import_file(folder / "model.py"))
    x, w, y = (Array(np.zeros(shape, np.float16)) for shape in ((1, 32), (74, 32), (1, 37)))
    with pytest.raises(TunerError, match="does not compile"):
        rt.linear("geglu", x, w, out=y, stream=0)
    columns = Array(np.zeros((37, 2), np.float16)).T
    with pytest.raises(InputError, match="a gated layer needs x and out to be row-major"):
        rt.linear("geglu", Array(np.zeros((2, 32), np.float16)), w, out=columns, stream=0)
    with pytest.raises(InputError, match="epilogue must be one of"):
        rt.gemm("N", "T", 1, x, w, 0, y, 0, epilogue="swiglu")


@pytest.mark.parametrize("tokens", [1, 511, 512, 513, 1100, 65536])
def test_shares_cover_the_tokens_and_leave_the_library_room(tokens):
    plan = default_plan(replace(GATED, m=28672, ldc=14336, n=tokens), 32 << 20)
    shares, each = [*plan.sharing.shares(tokens)], plan.library_calls[0].problem.n
    covered = {x.first + i for x in shares for i in range(each)}
    assert covered == set(range(tokens)) and len(shares) == -(-tokens // 512)
    assert {x.tokens for x in shares} == {each}
    assert 2 * 28672 * each <= plan.scratch_bytes <= 28 << 20


@pytest.mark.parametrize("fault", [None, "drops the tail of K", "ignores the bias"])
def test_a_fused_gate_races_the_library_and_its_gate_kernel(use_backend, fault):
    backend = use_backend(Library(kernel_us=lambda _: 4, faults={"kernels": fault}))
    result = sweep(GATED, backend, Conditions(workspace_bytes=64 << 10))
    assert (result.best_library.plan, result.best_library.microseconds) == (FAST, 8 + 1)
    assert (result.winner.plan == FAST) == bool(fault) and not result.default_is_wrong


def test_y_is_half_as_wide_and_its_gradient_is_not(write_config):
    (layer,) = load_config(write_config(LAYER % ", passes: all")).layers
    plain = load_config(write_config((LAYER % ", passes: all").replace("swiglu", "none")))
    assert (layer.linear.ldy, layer.calls[0].problem.c.rows) == (24, 24)
    assert [x.problem for x in layer.calls[1:]] == [x.problem for x in plain.calls[1:]]


def test_a_gated_block_fuses_only_its_mlp_up(write_config):
    block = "- {hidden_size: 64, heads: 2, batch_size: 1, seq_len: 4, gated: true, epilogue: %s}"
    layers = load_config(write_config(block % "bias_geglu")).layers
    fused = [x.linear.epilogue for x in layers if x.linear]
    assert fused == ["bias", "bias", "bias_geglu", "bias"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (LAYER.replace("48", "47") % "", "out_features: counts the gate's rows and the up rows"),
        (LAYER % ", residual: true", "cannot take a beta or a residual"),
        (LAYER % ", dtype: fp32", "takes 16-bit or FP8 inputs"),
        ("workspace: 0\nlayers:\n" + LAYER % "", "a gate needs a `workspace`"),
        ("- {m: 8, n: 8, k: 8, epilogue: geglu}", "is for linear layers"),
        (
            "- {hidden_size: 8, heads: 2, batch_size: 1, seq_len: 4, epilogue: geglu}",
            "`gated: true`",
        ),
    ],
)
def test_what_cannot_be_gated(write_config, text, words):
    with pytest.raises(InputError, match=words):
        load_config(write_config(text))


def test_every_command_takes_a_gate(command, write_config, use_backend):
    use_backend(Library(kernel_us=lambda _: 4))
    config = write_config("workspace: 64KiB\nlayers:\n" + LAYER.replace("48", "50") % "")
    for words in (["tune"], ["verify"], ["shapes"], ["report"], ["explain", "up"]):
        assert command(words[0], config, *words[1:]).code == 0
