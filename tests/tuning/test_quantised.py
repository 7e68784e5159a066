"""An FP8 layer from its config to every command, and the faults that its check must find."""

import json
from dataclasses import replace
from unittest.mock import Mock

import pytest

from tests.standins.emulator import mutated
from tests.standins.library import FAST, FIRST, request_for
from tests.tuning.fp8 import FORMAT, SMALL
from tuner import InputError
from tuner.config import load_config
from tuner.core.errors import OutOfMemoryError, PlanError, TunerError
from tuner.core.plans.plan import kernels_of
from tuner.core.problem import Problem
from tuner.kernels.linear import rounded, small_batch
from tuner.tuning import peers
from tuner.tuning.measure.bench import open_bench
from tuner.tuning.sweep import sweep

LAYER = "- {name: up, in_features: 144, out_features: 136, tokens: %s, quantization: fp8_block%s}"


@pytest.fixture
def backend(fp8_backend):
    return fp8_backend


def test_the_librarys_space_is_searched_behind_the_rounding(backend):
    result = sweep(Problem.of(136, 16, 144, "T", **FORMAT), backend, SMALL)
    call, _tail = result.winner.plan.library_calls
    assert (call.plan, result.winner.microseconds, result.default.microseconds) == (FAST, 9, 30)
    assert FIRST in [
        x.plan.library_calls[0].plan for x in result.runners_up if x.plan.library_calls
    ]


def test_an_older_library_leaves_our_kernels(backend):
    backend.blas.library.has_scale_modes = False
    result = sweep(Problem.of(136, 16, 144, "T", **FORMAT), backend, SMALL)
    assert result.winner.plan.family == "small_batch" and not result.warnings


def test_every_command_takes_one(backend, command, write_config, tmp_path):
    layers = [
        LAYER % (16, ", dtype: bf16"),
        LAYER.replace("up", "exact") % (16, ", quantize_inputs: false"),
    ]
    config = write_config("workspace: 256KiB\ncache: warm\nlayers:\n" + "\n".join(layers))
    for words in (["tune"], ["verify"], ["report"]):
        done = command(words[0], config)
        assert done.code == 0 and "a plan of ours" in done.out + done.err
    explained = " ".join(command("explain", config, "up").out.split())
    assert "The winner rounds x to FP8" in explained
    assert "peer 10.00 1.000x cuBLAS on bf16 weights" in explained
    assert "The winner takes x as it is" in command("explain", config, "exact").out
    assert json.loads(command("verify", config, "--json").out)["speedup"]["scale_modes"] == 1.2222
    shapes = json.loads(command("shapes", config, "--json").out)
    assert [(x["quantization"], x["quantize_inputs"]) for x in shapes] == [
        ("fp8_block", True),
        ("fp8_block", False),
    ]
    assert command("render", config, "--check").code == 0


@pytest.mark.parametrize("error", [OutOfMemoryError, PlanError, TunerError])
def test_a_peer_that_cannot_run_costs_no_result(backend, command, write_config, monkeypatch, error):
    monkeypatch.setattr(peers, "open_bench", Mock(side_effect=error("refused")))
    config = write_config("workspace: 256KiB\ncache: warm\nlayers:\n" + LAYER % (16, ""))
    assert command("tune", config, "--effort", "quick").code == 0
    assert "at best, cuBLAS on" in command("explain", config, "up").out


def test_a_range_gets_a_tail_for_counts_that_the_library_refuses(
    backend, command, write_config, import_file, tmp_path
):
    config = write_config("workspace: 256KiB\ncache: warm\nlayers:\n" + LAYER % ("258..264", ""))
    assert command("tune", config, "--effort", "quick").code == 0
    (row,) = import_file(tmp_path / "generated/model.py").tables[0].rows
    assert row.sharing == (272, 4, 272, 3) and len(row.steps) == 5
    assert command("verify", config, "--samples", "3").code == 0


def test_a_range_leaves_the_choice_to_the_library_where_no_plan_beats_it(
    backend, command, write_config, import_file, tmp_path
):
    library = backend.blas.library
    # Others beat its choice at the last count, which is the one that is searched.
    library.time = lambda plan, p: 12.0 if plan != FIRST and p.n <= 288 else library.times[plan]
    layer = LAYER.replace("block", "channel") % ("258..400", "")
    config = write_config("workspace: 256KiB\ncache: warm\nlayers:\n" + layer)
    assert command("tune", config, "--effort", "quick").code == 0
    rows = import_file(tmp_path / "generated/model.py").tables[0].rows
    assert [row.steps[1].plan.kind for row in rows] == ["default", "lt"]
    verdict = json.loads(command("verify", config, "--samples", "8", "--json").out)
    assert verdict["speedup"]["scale_modes"] >= 1


@pytest.mark.parametrize(
    ("family", "right", "wrong", "probe"),
    [
        (small_batch, "Weights = Fp8<128, 128>", "Weights = Fp8<256, 128>", "the exact probe"),
        (small_batch, "Weights = Fp8<128, 128>", "Weights = Fp8<128, 256>", "the exact probe"),
        (
            rounded,
            "scales.x[block][i / 4 * 8 + token + i % 2]",
            "scales.x[block][token]",
            "the exact probe",
        ),
        (
            rounded,
            "const float factor = Format::most / largest",
            "const float factor = 440 / largest",
            "random data",
        ),
    ],
)
def test_the_check_finds_a_misused_scale(backend, family, right, wrong, probe):
    def broken(launch):
        return mutated(launch, right, wrong) if right in launch.kernel.source else launch

    request = request_for(Problem.of(264, 16, 272, "T", **FORMAT))
    plan = family.plan(request, family.variants(request)[0])
    plan = replace(plan, steps=tuple(map(broken, plan.steps)))
    backend.compiler.start(kernels_of(plan))
    with open_bench(backend, request.problem, SMALL) as bench:
        assert f"outputs are wrong on {probe}" in bench.check.full(plan)


def test_a_blocks_layers_are_quantised_and_its_attention_is_not(write_config):
    block = "- {hidden_size: 64, heads: 2, batch_size: 1, seq_len: 4, quantization: fp8_channel}"
    quantised = [call.problem.is_quantised for call in load_config(write_config(block)).calls]
    assert quantised == [True, False, False, True, True, True]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (LAYER % (1, ", dtype: fp32"), "dtype: fp8_block takes x in bf16, fp16 or fp8_e4m3"),
        (LAYER % (1, ", dtype: fp8_e4m3, out_dtype: fp8_e4m3"), "gives bf16, fp16 or fp32"),
        (LAYER % (1, ", dtype: fp8_e4m3, quantize_inputs: true"), "is for a 16-bit `dtype`"),
        (LAYER % (1, ", dtype: fp8_e4m3, weight_dtype: fp8_e5m2"), "are fp8_e4m3; remove it"),
        (LAYER % (1, ", weight_layout: in_out"), "whose weights are `out_in`"),
        (LAYER % (1, ", passes: all"), "have only a forward pass"),
        (LAYER.replace("fp8_block", "fp8") % (1, ""), "use none or fp8_channel or fp8_block"),
        ("workspace: 16KiB\nlayers:\n" + LAYER % (1, ""), "too small to widen.*raise `workspace`"),
        ("- {m: 8, n: 8, k: 8, quantization: fp8_block}", "does not apply to a BLAS call"),
    ],
)
def test_what_cannot_be_quantised(write_config, text, words):
    with pytest.raises(InputError, match=words):
        load_config(write_config(text))
