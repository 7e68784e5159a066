"""The benchmarks that need no GPU still run, and sum up rightly."""

import json
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from benchmarks import suites, tables
from benchmarks.scoreboard import OURS, READING, Scoreboard
from tests import cpp
from tuner.formats.mxfp4 import MXFP4


def benchmark(*arguments, **options):
    command = sys.executable, "-m", *arguments
    return subprocess.run(command, cwd=cpp.ROOT, capture_output=True, text=True, **options)


def gains(problems, *flags):
    return benchmark("benchmarks.gains", *flags, input=json.dumps({"problems": problems}))


def verified(name, tokens, speedup, draws=1):
    times = {"default": speedup, "winner": 1}
    return {"name": name, "tokens": tokens, "draws": draws, "status": "ok", "microseconds": times}


def test_the_schedulers_stand_ins_fit_the_tuner():
    done = benchmark("benchmarks.scheduler_cost", "--problems", "4")
    assert done.returncode == 0 and "for 0.7 s of sweeps" in done.stdout, done.stderr


def test_gains_weigh_draws_and_count_a_bands_last_token_in():
    problems = [verified("a", 16, 8), verified("a", 17, 1, draws=2), verified("b", None, 2)]
    assert [" ".join(line.split()) for line in gains(problems).stdout.splitlines()[1:]] == [
        "all 4 2.000x 1.000x",
        "1 to 16 tokens 1 8.000x 8.000x",
        "17 to 64 tokens 2 1.000x 1.000x",
        "a 3 2.000x 1.000x",
        "b 1 2.000x 2.000x",
    ]


def test_gains_hide_no_failure():
    problems = [verified("a", 1, 2), verified("b", 1, 2) | {"status": "wrong"}]
    assert "b is wrong" in gains(problems).stderr
    assert "no layer's name" in gains(problems, "--only", "c").stderr
    assert gains(problems, "--only", "a").returncode == 0


def printed(capsys):
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def test_ours_is_held_to_each_layers_fastest_peer_and_never_to_reading(capsys):
    board = Scoreboard([OURS, "a", "b", READING])
    board.add("x", 1, {OURS: 2, "a": 8, "b": 16, READING: 1}, ["both"])
    board.add("y", 1, {OURS: 8, "b": 4, READING: 1}, ["both"])
    board.add("z", 2, {OURS: 3, READING: 2}, ["alone"])
    board.sum_up()
    lines = printed(capsys)
    assert lines[1:4] == [
        "x @1 2.00 8.00 16.00 1.00 4.000x 2.000x",
        "y @1 8.00 - 4.00 1.00 0.500x 8.000x",
        "z @2 3.00 - - 2.00 - 1.500x",
    ]
    assert lines[-1] == "both @1 4.00 - 8.00 1.00 1.414x 4.000x of 2, at least 0.500x"


def test_a_suite_fails_without_ours_unless_it_runs_the_peers_alone():
    alone, beside = Scoreboard(["a"]), Scoreboard([OURS, "a"])
    for board in alone, beside:
        board.add("x", 1, {"a": 1}, ["all"])
    alone.sum_up()
    with pytest.raises(SystemExit, match="itself is missing"):
        beside.sum_up()


@pytest.mark.parametrize("name", ["int4_suite", "experts_suite"])
def test_a_configs_layers_are_those_of_a_table_in_another_folder(name, tmp_path):
    table = tables.table(name, tmp_path, allow_untuned=True)
    assert table.__file__ == str(tmp_path / f"{name}.py")
    rendered = table.linear_layers | table.expert_layers
    layers = suites.layers_of(name, "experts" if table.expert_layers else "linear", [])
    assert [*layers] == [*rendered]
    for key, layer in layers.items():
        assert vars(layer) == {x: getattr(rendered[key], x, layer.tokens) for x in vars(layer)}


def test_an_unknown_layer_is_refused():
    with pytest.raises(SystemExit, match="no layer is named qvk; try qkv, "):
        suites.layers_of("int4_suite", "linear", ["qvk"])


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def race(torch, monkeypatch):
    from benchmarks import race

    monkeypatch.setattr(torch, "cuda", Mock())
    monkeypatch.setattr(race, "_replay_us", lambda graphs: [6] * len(graphs))
    return race


def test_a_wrong_peer_is_left_out_and_all_run_before_any_is_captured(
    race, torch, monkeypatch, capsys
):
    events, right = [], torch.ones(4)
    monkeypatch.setattr(race, "_graph_of", lambda *_: events.append("capture") or True)

    def gives(y):
        return [lambda: events.append("run") or y]

    entrants = {"a": gives(right), "nan": gives(right * torch.nan), "b": gives(right), "c": None}
    times = race.Race(compile_only=False).times("x @1", entrants, 3, right, lambda who: 0.1)
    assert times == {"a": 2, "b": 2}
    assert events == ["run"] * 3 + ["capture"] * 2
    assert printed(capsys)[0].startswith("x @1: nan is missing: ArithmeticError")


def test_a_package_that_is_not_installed_is_named_once(race, capsys):
    attempt = race.Race(compile_only=False).attempt
    assert [attempt(x, "a", Mock(side_effect=ImportError("no a"))) for x in "xy"] == [None] * 2
    assert printed(capsys) == ["a is left out: no a"]


def test_mxfp4_samples_pack_to_the_weights_that_the_reference_uses(torch):
    from benchmarks.expert_samples import inputs_for, reference, stacks_for

    sizes = {"experts": 3, "top_k": 2, "hidden_size": 96, "intermediate_size": 160}
    kinds = {"dtype": "bf16", "quantization": "mxfp4", "epilogue": "bias_clamped_swiglu"}
    layer = SimpleNamespace(**sizes, **kinds, gate_limit=0)
    stacks = stacks_for(layer, "cpu")
    for stack in stacks:
        packed = stack.ours()
        assert torch.equal(MXFP4.dequantise(packed.weight[2], packed.scales[2]), stack.widened(2))
        assert stack.nbytes == packed.weight.nbytes + packed.scales.nbytes
        assert stack.bias.shape == stack.shape[:2]
    y = reference(layer, stacks, inputs_for(layer, 5, 1, "cpu")[0])
    assert y.shape == (5, 96) and y.isfinite().all()
