import pytest

from tests import cpp
from tests.standins.library import FIRST, H100, SPLIT, request_for
from tuner.core.plans.plan import DEFAULT, Lt
from tuner.core.problem import Problem
from tuner.core.results.result import Reject, Timing, Trace
from tuner.formats.fp8 import FP8_CHANNEL
from tuner.kernels.linear import scale_modes, small_batch
from tuner.review.launches import launches, readable, told_apart

HEAD = "- {name: head, in_features: 768, out_features: 50257, tokens: [16, 2048]}\n"
PADDED = "- {name: padded, in_features: 768, out_features: 50304, tokens: 16}\n"


@pytest.fixture
def explain(command):
    def run(*arguments):
        done = command("explain", *arguments)
        assert done.code == 0, done.err
        return " ".join(f"{done.out} {done.err}".split())

    return run


def test_plans_limits_and_rejects(stored, explain):
    others = {
        "runners_up": (Timing(FIRST, "second", 55.0),),
        "rejects": (Reject(SPLIT, "split", "drops K"),),
    }
    config = stored(HEAD, lambda call: (100, 50) if call.problem.n == 16 else (900, 400), **others)
    text = explain(config, "head")
    assert "winner 50.00 2.000x a plan runner-up 55.00 1.818x second default 100.00 1.000x" in text
    assert "winner 4x2x1 128x1x1 - 0.06 kernel" in text and "split: drops K" in text
    assert "Memory bounds it: at the card's measured 3000 GB/s" in text and "reaches 52%" in text
    assert "head has --tokens 16, 2048" in text
    text = explain(config, "head", "--tokens", 2048)
    assert "Arithmetic bounds it: at the card's measured 800 TFLOP/s" in text and "49%" in text


def test_padding_is_estimated_until_it_is_measured(stored, explain):
    def times(call):
        return (100, 60) if call.layer == "head" else (30, 30)

    estimate = "[estimated] Pad out_features from 50257 to 50264: that should take about 32.9 us"
    assert estimate in explain(stored(HEAD, times), "head")
    text = explain(stored(HEAD + PADDED, times), "head")
    assert "[measured] Pad out_features from 50257 to 50304: that takes 30.0 us" in text
    assert "It gains 2.00x over the winner" in text and "[estimated]" not in text
    assert "No change of shape" in explain(stored(HEAD + PADDED, times), "padded")
    assert "Pad" not in explain(stored(HEAD + PADDED, lambda _: (100, 30)), "head")


def test_batching_and_fusing(stored, explain):
    config = stored(
        "- {name: k_proj, in_features: 512, out_features: 512, tokens: [1, 16, 64]}\n"
        "- {name: v_proj, in_features: 512, out_features: 256, tokens: 1}\n"
        "- {name: gate_proj, in_features: 512, out_features: 128, tokens: 1}\n"
        "- {name: c, in_features: 512, out_features: 512, tokens: 1, residual: true}",
        lambda call: (9, {1: 3, 16: 3.3, 64: 5}[call.problem.n]),
    )
    text = explain(config, "k_proj")
    assert "[measured] Batch more: with tokens at 16, the call takes 3.3 us, or 1.10x" in text
    assert "Add that count" not in text
    assert "[estimated] If it shares its input with v_proj, join" in text
    assert "its input" not in explain(config, "c") + explain(config, "gate_proj")


def test_plans_that_differ_never_read_the_same():
    p = Problem.of(768, 16, 768, "T")
    plans = [
        small_batch.plan(request_for(p), shape)
        for shape in small_batch.ranked_shapes(p, H100, 90)[:300]
    ]
    assert len({plan.summary for plan in plans}) == 300
    stored = [Timing(plan, "alike", 1) for plan in (Lt(algo=1, stages=3), Lt(algo=1, stages=4))]
    assert told_apart(stored) == ["alike (stages 3)", "alike (stages 4)"]
    assert len({*told_apart([Timing(plan, "alike", 1) for plan in plans[:2]])}) == 2


def test_an_interval_of_recorded_results(explain):
    folder = cpp.ROOT / "tests/review/recorded"
    text = explain(folder / "model.yaml", "head", "--tokens", 100, "--out", folder)
    assert "Tokens 97..128 have these plans" in text and "the default is wrong at 63..128" in text
    assert "2x66x1 384x1x1 192x64 1.98 nvjet" in text


@pytest.mark.parametrize(
    ("arguments", "code", "reason"),
    [
        (["hed"], 2, "no layer named 'hed'; try head, padded"),
        (["head", "--tokens", 3], 2, "it has --tokens 16, 2048"),
        (["head", "--pass", "backward_weights"], 2, "has no such problem"),
        (["padded"], 1, "no result for padded @16; tune it first"),
    ],
)
def test_errors(stored, command, arguments, code, reason):
    config = stored(HEAD + PADDED, lambda call: call.layer == "head" and (2, 1))
    done = command("explain", config, *arguments)
    assert done.code == code and reason in done.err


def test_a_persistent_kernels_waves_count_its_tiles():
    kernel = Trace("nvjet_sm90_tst_128x256_64x4_2x1_v_bz_TNT", (2, 66, 1), (384, 1, 1))
    timing = Timing(DEFAULT, "default", 1.0, (kernel, kernel))
    (launch,) = launches(timing, Problem.of(4224, 3072, 64), 132)
    assert (launch.tile, launch.waves) == ((128, 256), 3)


def test_the_product_has_the_tile_though_x_is_rounded_first():
    formats = {"quantization": FP8_CHANNEL, "quantize_inputs": True}
    p = Problem.of(6144, 1020, 4096, "T", **formats)
    rounding = Trace("fp8_inputs_0123456789ab", (1056, 1, 1), (256, 1, 1))
    product = Trace("nvjet", (132, 1, 1), (384, 1, 1))
    plan = scale_modes.plan(request_for(p), direct=True)
    found = launches(Timing(plan, "of tile 128x128", 1.0, (rounding, product)), p, 128)
    assert [(x.tile, x.waves) for x in found] == [(None, 8.25), ((128, 128), 3)]


def test_a_larger_batch_that_the_layer_lacks_must_be_tuned(stored, explain):
    layer = "- {name: %s, in_features: 512, out_features: 512, tokens: %d}\n"
    config = stored(layer % ("few", 1) + layer % ("many", 16), lambda call: (9, 3))
    assert "Add that count" in explain(config, "few")


@pytest.mark.parametrize(
    ("mangled", "name"),
    [
        ("_ZN8cublasLt19splitKreduce_kernelILi32ELi16EifEEv", "cublasLt::splitKreduce_kernel"),
        ("_ZN7cutlass7Kernel2I21cutlass_75_gemm_64x64EEvNT_6ParamsE", "cutlass_75_gemm_64x64"),
        ("_Z17gemv2T_kernel_valIii6__half", "gemv2T_kernel_val"),
        ("3d_kernel", "3d_kernel"),
    ],
)
def test_kernel_names(mangled, name):
    assert readable(mangled) == name
