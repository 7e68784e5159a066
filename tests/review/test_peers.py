"""What `explain` and `report` compare a layer with, where its default is a plan of ours."""

import json

import pytest

from tuner.config import read_layer
from tuner.core.peers import plain_products
from tuner.core.results.result import Peer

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
    assert "peer 10.20 1.000x at best, cuBLAS on bf16" in words(command("explain", config, "up"))
    markdown = words(command("report", config, "--format", "markdown"))
    assert "**≈ 2.04×**" in markdown and "cuBLAS was not timed" in markdown
    assert "inside an interval" not in markdown


def test_an_estimate_without_its_evidence_is_refused_by_name(stored, command, tmp_path):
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
