"""Experts that are not a plain swiglu, beside transformers' own modules."""

from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
import transformers
from vllm.model_executor.layers.fused_moe import RoutedExperts

from tests.engines.checkpoints import EXPERTS, HIDDEN, INNER, VOCABULARY
from tests.engines.in_vllm.test_formats import assert_near

SIZES = {"hidden_size": HIDDEN, "intermediate_size": INNER, "vocab_size": VOCABULARY}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64}
TOKENS = 5


@pytest.fixture
def served(tmp_path, imported, tune, load):
    def run(model):
        model.bfloat16().save_pretrained(tmp_path / "saved")
        tune(imported(saved := SimpleNamespace(folder=tmp_path / "saved")))
        return experts_in(load(saved).model)

    return run


def experts_in(model):
    return next(x for x in model.modules() if isinstance(x, RoutedExperts))


def routing(top_k):
    ids = torch.rand(TOKENS, EXPERTS).argsort()[:, :top_k]
    return torch.randn(TOKENS, HIDDEN).bfloat16(), torch.rand(TOKENS, top_k), ids


def test_nemotrons_square_a_relu(served, launches):
    sizes = {"n_routed_experts": EXPERTS, "num_experts_per_tok": 2, "moe_intermediate_size": INNER}
    sizes |= {"moe_shared_expert_intermediate_size": INNER, "layers_block_type": ["moe"]}
    model = transformers.NemotronHForCausalLM(transformers.NemotronHConfig(**SIZES, **sizes))
    x, weights, ids = routing(2)
    got = served(model).forward_modular(x, weights, ids.int())
    assert_near(got, model.float().model.layers[0].mixer.experts(x.float(), ids, weights))
    assert [x.epilogue for x in launches] == ["relu2"]


def test_llama_4s_take_a_weighted_x(served, launches):
    sizes = {"num_local_experts": EXPERTS, "num_hidden_layers": 1, "intermediate_size_mlp": INNER}
    model = transformers.Llama4ForCausalLM(transformers.Llama4TextConfig(**SIZES, **sizes))
    x, weights, ids = routing(1)
    got = served(model).forward_modular(x, weights, ids.int())
    each = model.float().model.layers[0].feed_forward.experts((x * weights).repeat(EXPERTS, 1))
    assert_near(got, each.unflatten(0, (EXPERTS, -1))[ids[:, 0], range(TOKENS)])
    assert len(launches) == 1


def test_a_limit_on_the_gate(checkpoint, missed, tune, load):
    """DeepSeek-V4's attention needs a GPU, so Qwen's experts are given its limit."""
    real = RoutedExperts.__init__

    def limited(layer, *arguments, **keywords):
        real(layer, *arguments, **keywords | {"swiglu_limit": 1.0})

    saved = checkpoint("qwen", "w4a16")
    with patch.object(RoutedExperts, "__init__", limited):
        tune(config := missed(saved))
        layer = experts_in(load(saved).model)
    assert "gate_limit: 1.0" in config.read_text()

    def expert(x, index):
        def product(x, name):
            return saved.linear(x, f"model.layers.0.mlp.experts.{index}.{name}_proj")

        gate, up = product(x, "gate").clamp(max=1), product(x, "up").clamp(-1, 1)
        return product(torch.nn.functional.silu(gate) * up, "down")

    x, weights, ids = routing(2)
    wanted = [
        sum(share * expert(token, index) for share, index in zip(shares, own, strict=True))
        for token, shares, own in zip(x, weights, ids.tolist(), strict=True)
    ]
    assert_near(layer.forward_modular(x, weights, ids.int()), torch.stack(wanted))
