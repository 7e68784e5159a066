"""Experts that are not a plain swiglu, beside transformers' own modules."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
import transformers
from vllm.model_executor.layers.fused_moe import RoutedExperts, UnquantizedFusedMoEMethod
from vllm.model_executor.layers.fused_moe.config import FusedMoEParallelConfig

from tests.engines.checkpoints import EXPERTS, HIDDEN, INNER, VOCABULARY
from tests.engines.in_vllm.conftest import STEP
from tests.engines.in_vllm.test_formats import assert_near, check_experts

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


def test_padding_for_vllms_kernel_is_cut_off(checkpoint, imported, tune, load, launches):
    def padded(method, hidden, inner, *_):
        return hidden, inner + 32

    tune(imported(saved := checkpoint("qwen", "bf16")))
    with patch.object(UnquantizedFusedMoEMethod, "maybe_roundup_sizes", padded):
        served = load(saved)
    assert experts_in(served.model).intermediate_size_per_partition == INNER + 32
    check_experts(saved, served, TOKENS)
    assert [x.inner for x in launches] == [INNER]


def test_gpt_osss_gpus_have_whole_groups(checkpoint, command, tune, load, tmp_path, launches):
    """Its 96 are 64 on one GPU and 32 on the other, though vLLM calls its share 48."""
    saved, (x, weights, ids) = checkpoint("gpt_oss", "mxfp4"), routing(2)
    options = "--fuse", "--tensor-parallel", 2, "--tokens", f"1..{STEP}", "-o", "model.yaml"
    assert command("import", saved.folder, *options).code == 0
    tune(tmp_path / "model.yaml")
    got = 0
    for rank in range(2):
        with patch.object(FusedMoEParallelConfig, "flatten_tp_across_dp_and_pcp") as place:
            place.return_value = 2, rank
            with patch.object(FusedMoEParallelConfig, "make", partial(sharded, rank)):
                layer = experts_in(load(saved).model)
        got += layer.forward_modular(x, weights, ids.int()).float()
    each = zip(x, weights, ids.tolist(), strict=True)
    wanted = [
        sum(a * saved.expert(token, i) for a, i in zip(*own, strict=True)) for token, *own in each
    ]
    assert_near(got, torch.stack(wanted))
    assert [x.inner for x in launches] == [64, 64]


def sharded(rank, *arguments, make=FusedMoEParallelConfig.make, **keywords):
    return replace(make(*arguments, **keywords), tp_size=2, tp_rank=rank)
