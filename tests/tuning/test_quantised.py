"""An FP8 layer from its config to every command, and the faults that its check must find."""

import json
from dataclasses import replace
from unittest.mock import Mock

import pytest

from tests.conftest import BANDS_OF
from tests.standins.emulator import emulated, mutated
from tests.standins.gpu import make_backend
from tests.standins.library import FAST, FIRST, SPLIT, Library, request_for
from tuner import InputError, backends
from tuner.config import load_config
from tuner.core.dtypes import DType
from tuner.core.errors import OutOfMemoryError, PlanError, TunerError
from tuner.core.plans.plan import kernels_of
from tuner.core.problem import Problem
from tuner.core.results.result import Effort
from tuner.core.target import Conditions
from tuner.core.tokens import TokenRange
from tuner.formats.fp8 import FP8_BLOCK, FP8_CHANNEL
from tuner.kernels import bands
from tuner.kernels.linear import rounded, small_batch
from tuner.tuning import peers
from tuner.tuning.families import BREADTH, FamilyBreadth
from tuner.tuning.measure.bench import open_bench
from tuner.tuning.ranges import sweep_range
from tuner.tuning.sweep import sweep
from tuner.tuning.verify import verify_count

LAYER = "- {name: up, in_features: 144, out_features: 136, tokens: %s, quantization: fp8_block%s}"
FORMAT = {"dtype": DType.BF16, "quantization": FP8_BLOCK, "quantize_inputs": True}
SMALL = Conditions(workspace_bytes=256 << 10, cache="warm")
KERNEL_US = {"widen": 20, "small_batch": 12, "pipeline": 30, "byte_tiles": 30}


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    folder = tmp_path_factory.mktemp("emulated")
    return emulated(make_backend(), folder, microseconds=lambda x: KERNEL_US.get(x.kernel.stem, 1))


@pytest.fixture
def backend(emulator, use_backend, monkeypatch):
    """With one variant from each family, since the emulator is slow to compile."""
    use_backend()
    monkeypatch.setattr(backends, "open_backend", lambda *_: emulator)
    monkeypatch.setattr(emulator.blas, "library", Library())
    for effort in BREADTH:
        monkeypatch.setitem(BREADTH, effort, FamilyBreadth(shortlist=1, reserves=0, neighbours=0))
    return emulator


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


@pytest.mark.parametrize(("copy_us", "tail"), [(1, "finish"), (20, "finish"), (40, "byte_tiles")])
def test_a_slow_tail_does_not_cost_the_library_the_counts_that_need_none(
    backend, monkeypatch, copy_us, tail
):
    """The band takes 31 µs, and so with the middle copy, the library's own choice ties with it."""
    monkeypatch.setattr(bands, "bands_of", BANDS_OF)
    monkeypatch.setitem(KERNEL_US, "finish", copy_us)
    tokens = TokenRange(Problem.of(136, 264, 144, "T", **FORMAT), first=258)
    result = sweep_range(tokens, backend, SMALL, effort=Effort.QUICK)
    (interval,) = result.intervals
    assert (interval.winner.microseconds, interval.default.microseconds) == (9, 31)
    assert interval.winner.plan.launches[-1].kernel.stem == tail
    for count in (259, 260):
        verdict = verify_count(result, count, backend)
        assert verdict.status == "ok" and verdict.speedup("default") >= 1


def test_beyond_what_a_band_takes_at_once_the_tail_is_short(backend, monkeypatch):
    monkeypatch.setattr(bands, "bands_of", BANDS_OF)
    monkeypatch.setitem(KERNEL_US, "finish", 99)
    tokens = TokenRange(Problem.of(136, 776, 144, "T", **FORMAT), first=773)
    cramped = replace(SMALL, workspace_bytes=96 << 10)
    result = sweep_range(tokens, backend, cramped, effort=Effort.QUICK)
    (interval,) = result.intervals
    assert interval.winner.plan.library_calls and interval.winner.plan.sharing.tail_tokens <= 256
    assert verify_count(result, 775, backend).speedup("default") > 1


@pytest.mark.parametrize(("odd_us", "kind"), [(11, "default"), (99, "lt")])
def test_the_librarys_choice_is_timed_wherever_it_takes_another_kernel(backend, odd_us, kind):
    library = backend.blas.library
    library.resolve = lambda plan, p: (
        SPLIT if plan == FIRST and p.is_quantised and p.n % 8 == 3 else plan
    )
    library.time = lambda plan, p: {FIRST: 10, SPLIT: odd_us}.get(plan, 12)
    own = FORMAT | {"quantization": FP8_CHANNEL}
    tokens = TokenRange(Problem.of(136, 288, 144, "T", **own), first=258)
    (interval,) = sweep_range(tokens, backend, SMALL, effort=Effort.QUICK).intervals
    assert interval.winner.plan.library_calls[0].plan.kind == kind
    assert [x.tokens for x in interval.evidence] == [258, 259, 283, 288]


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
def test_the_check_finds_a_misused_scale(emulator, family, right, wrong, probe):
    def broken(launch):
        return mutated(launch, right, wrong) if right in launch.kernel.source else launch

    request = request_for(Problem.of(264, 16, 272, "T", **FORMAT))
    plan = family.plan(request, family.variants(request)[0])
    plan = replace(plan, steps=tuple(map(broken, plan.steps)))
    emulator.compiler.start(kernels_of(plan))
    with open_bench(emulator, request.problem, SMALL) as bench:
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
