"""What `explain` and `report` compare a layer with, where its default is a plan of ours."""

import json
import re
from dataclasses import replace

import pytest

from tests.cpp import ROOT
from tuner.config import read_layer
from tuner.core.peers import plain_products
from tuner.core.results.result import Peer, Result
from tuner.results.store import Store
from tuner.review.bounds import least_us, with_bounds
from tuner.review.points import measured_points

BENCHMARKS = ROOT / "benchmarks"
LINEAR = """
dtype: bf16
layers:
  - {name: up, in_features: 4096, out_features: 3000, tokens: 1, quantization: int4}
"""


def words(done):
    assert done.code == 0, done.err
    return " ".join(done.out.split())


def test_the_gain_is_over_the_peer_and_not_the_default(stored, command):
    config = stored(LINEAR, lambda _: (100, 10), peer=Peer("cuBLAS <b>", 1.5))
    explained = words(command("explain", config, "up"))
    assert "winner 10.00 1.500x" in explained and "peer 15.00 1.000x cuBLAS <b>" in explained
    markdown = words(command("report", config, "--format", "markdown"))
    assert "**1.50×** over cuBLAS" in markdown and "| 1 | 15.0 µs | 10.0 µs |" in markdown
    page = words(command("report", config))
    assert "<b>1.50×</b>" in page and "over cuBLAS &lt;b&gt;" in page
    for text in (markdown, page):
        assert "10.00×" not in text and "≈" not in text and "cuBLAS <b>" not in text


def test_a_peer_that_was_not_timed_is_taken_at_the_cards_limits(stored, command):
    """That is a launch, and 24.6 MB of bf16 at 3,000 GB/s."""
    config = stored(LINEAR, lambda _: (100, 5))
    assert "peer 10.19 1.000x at best, cuBLAS on bf16" in words(command("explain", config, "up"))
    markdown = words(command("report", config, "--format", "markdown"))
    assert "**≥ 2.04×**" in markdown and "cuBLAS was not timed" in markdown
    assert "| 1 | ≥ 10.2 µs | 5.0 µs | ≥ 5.2 µs | ≥ 2.04× |" in markdown and "≈" not in markdown
    page = words(command("report", config))
    assert "<td>≥ 10.2 µs</td> <td>5.0 µs</td> <td>≥ 5.2 µs</td>" in page and "≈" not in page


def test_a_count_inside_an_interval_scales_each_side_by_its_own_limit(stored, command):
    """The winner has 2% less to do at 90 tokens than at 93, and cuBLAS reads the same weights."""
    config = stored(LINEAR.replace("tokens: 1", "tokens: 90..96"), lambda _: (100, 5))
    rows = words(command("report", config, "--format", "markdown"))
    assert "| up | 3000 × 4096 | 1 | ≥ ≈ 2.08× | ≥ 2.04× |" in rows


def test_a_peer_inside_a_wide_interval_still_reads_its_16_bit_weights(stored, command):
    """Those take 8.2 µs at any count, where the winner's take a quarter of that."""
    config = stored(LINEAR.replace("tokens: 1", "tokens: 64..512"), lambda _: (100, 20))
    rows = words(command("report", config, "--format", "markdown"))
    assert 8.2 < float(re.search(r"\| 64 \| ≥ ≈ ([\d.]+) µs", rows)[1]) < 11


@pytest.fixture(scope="module")
def measured():
    """The results of an H100, with layers in 16, 8 and 4 bits."""
    ((target, results),) = Store(BENCHMARKS / "generated").load_all().items()
    return target, results


def test_cublas_never_beat_its_bound(measured):
    plain = [
        (x, result.conditions)
        for result in measured[1].values()
        for x in measured_points(result)
        if not x.has_peer and x.problem.dtype.is_half and not x.outcome.default_is_wrong
    ]
    peak = max(x.rates.ceiling_tflop_per_s for x, _ in plain)
    shares = [
        least_us(x.problem, conditions, peak, x.rates.ceiling_gb_per_s) / x.untuned_us
        for x, conditions in plain
    ]
    assert len(shares) > 100 and 0.9 < max(shares) <= 1


def test_an_8_bit_layers_bound_is_at_the_cards_rate_in_16_bits(measured):
    target, results = measured
    untimed = {k: replace(x, peer=None) for k, x in results.items() if isinstance(x, Result)}
    points = (x for y in with_bounds(untimed, target).values() for x in measured_points(y))
    wide = [x for x in points if x.problem.quantize_inputs and x.problem.n == 2048]
    rates = [x.problem.flops / x.untuned_us / 1e6 for x in wide]
    assert 750 < max(rates) < 850 and min(x.rates.ceiling_tflop_per_s for x in wide) > 1300


def test_a_roof_is_named_for_the_type_that_was_rated(command):
    config = BENCHMARKS / "configs/vllm_llama3_8b_fp8_block.yaml"
    page = words(command("report", config, "--out", BENCHMARKS / "generated"))
    roofs = {x: int(y.replace(",", "")) for x, y in re.findall(r">(\w+): ([\d,]+) TFLOP", page)}
    assert roofs.keys() == {"bf16", "fp8_e4m3"} and roofs["fp8_e4m3"] > 1.5 * roofs["bf16"]


def test_diff_says_what_its_speed_ups_are_over(stored, command, tmp_path):
    (tmp_path / "old/results").mkdir(parents=True)
    stored(LINEAR, lambda _: (100, 5))
    done = command("diff", "old")
    assert "20.00x" in done.out and "is a plan of ours" in done.err


def test_explain_points_to_what_is_tuned(stored, command):
    text = LINEAR.replace("tokens: 1", "tokens: [1, 16]")
    config = stored(text, lambda call: call.problem.n == 16 and (100, 5))
    assert "or choose from --tokens 1, 16" in command("explain", config, "up").err
    assert "try generated" in command("explain", config, "up", "--out", "generated/results").err


def test_a_bound_without_its_evidence_is_refused_by_name(stored, command, tmp_path):
    config = stored(LINEAR, lambda _: (100, 5))
    (path,) = tmp_path.glob("generated/results/*/*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"evidence": None}))
    for done in (command("explain", config, "up"), command("report", config)):
        assert done.code == 2 and "the evidence for" in done.err


@pytest.mark.parametrize(
    ("keys", "tokens", "shapes", "calls"),
    [
        ({}, 1, ["128x1x256 batch 2", "256x1x64 batch 2"], 1),
        ({}, 400, ["128x100x256 batch 8", "256x100x64 batch 8"], 1),
        ({"total_experts": 64}, 1, ["128x1x256", "256x1x64"], 0.25),
    ],
)
def test_cublas_gets_the_experts_that_a_call_reaches(keys, tokens, shapes, calls):
    sizes = {"experts": 8, "top_k": 2, "hidden_size": 256, "intermediate_size": 64}
    plain = plain_products(read_layer(sizes | {"quantization": "nvfp4"} | keys).problem(tokens))
    assert [*map(str, plain.problems)] == [f"fp16 TN {x}" for x in shapes]
    assert plain.calls == pytest.approx(calls, rel=0.02)
