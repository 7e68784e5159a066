"""`explain` and `report` on experts entries."""

import pytest

CONFIG = """
dtype: bf16
tokens: [1, 2, 16..64]
layers:
  - {name: moe, experts: 128, top_k: 8, hidden_size: 2048, intermediate_size: 768, count: 48,
     quantization: fp8_block}
  - {name: wider, experts: 128, top_k: 8, hidden_size: 2048, intermediate_size: 896,
     quantization: fp8_block}
"""


@pytest.fixture
def said(stored, command):
    """The wider layer is the faster, which for a linear layer would be a reason to pad."""
    config = stored(CONFIG, lambda call: (100, 40 if call.layer == "moe" else 20))

    def run(verb, *arguments):
        done = command(verb, config, *arguments)
        assert done.code == 0, done.err
        return " ".join(done.out.split())

    return run


def test_explain_counts_the_experts_that_a_call_reaches(said):
    text = said("explain", "moe")
    assert "top 8 of 128 experts, hidden 2048, intermediate 768, 1 token, swiglu" in text
    assert "about 8 of the 128 experts, so a call reads 37.8 MB of their 604.1 MB" in text
    assert "3000 GB/s it would take 12.60 us" in text
    assert "Batch more: with tokens at" in text and "Pad" not in text
    assert "The winner takes x as it is, in bf16." in text
    assert "about 125 of the 128" in said("explain", "moe", "--tokens", 64)


@pytest.mark.parametrize("language", ["markdown", "html"])
def test_a_step_counts_each_layer_once(said, language):
    text = said("report", "--format", language)
    assert "hidden 2048, intermediate 768, top 8 of 128" in text and "1.94 ms" in text
    assert "nearly even routing" in text and "widen" not in text


def test_a_gpu_with_some_of_the_experts_is_rated_by_its_share(stored, command):
    parallel = CONFIG.replace("experts: 128", "experts: 16, total_experts: 128")
    config = stored(parallel, lambda _: (100, 40))
    text = " ".join(command("explain", config, "moe").out.split())
    assert "top 8 of 128 experts with 16 here" in text
    assert "12.5% of the pairs, which reach about 1.0 of its 16 experts" in text
    assert "a call reads 4.7 MB of their 75.5 MB" in text
    report = command("report", config).out
    assert "top 8 of 128 with 16 here" in report and "this GPU's part of the work" in report
