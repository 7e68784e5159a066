"""Switched mixtures of experts on a card, at their real sizes."""

import pytest

from tests.cpp import need_extra
from tests.pytorch.mixtures import error, write_table
from tuner import restore_linears, switch_linears

torch = need_extra("torch")
need_extra("transformers")
mixtures = need_extra("benchmarks.mixtures")

TOKENS, CLOSE = 32, 2**-6


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["qwen3_30b_a3b", "gpt_oss_20b"])
@torch.no_grad()
def test_logits_and_a_graph_that_outlives_the_switch(name, tmp_path, import_file):
    # With one layer, rounding cannot change a later router's choice.
    config = getattr(mixtures, name)(num_hidden_layers=1)
    with torch.device("cuda"):
        model, tokens = mixtures.build(config), torch.arange(TOKENS)[None]
    layer, calls = model.model.layers[0].mlp.experts, []
    with layer.register_forward_hook(lambda _, given, y: calls.append((given, y))):
        logits = model(tokens).logits
        model(tokens + TOKENS)
    (first, _), (second, right) = calls

    outcome = switch_linears(model, import_file(write_table(config, [TOKENS], tmp_path)))
    assert outcome.layers == ("model.layers.0.mlp.experts",), outcome
    assert 0 < error(model(tokens).logits, logits) < CLOSE

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = layer(*first)
    restore_linears(model)
    assert torch.equal(layer(*second), right)
    for captured, other in zip(first, second, strict=True):
        captured.copy_(other)
    graph.replay()
    assert error(y, right) < CLOSE
