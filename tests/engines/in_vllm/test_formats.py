"""From `import --fuse` to right outputs, in each format that vLLM loads."""

import re
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
import transformers
from vllm.config import set_current_vllm_config
from vllm.model_executor.layers.fused_moe.config import FusedMoEParallelConfig
from vllm.model_executor.model_loader import ShardedStateLoader
from vllm.model_executor.model_loader.reload.inplace import reload_weights_from_iterator

from tests.engines.checkpoints import CONFIGS, EXPERTS, HIDDEN, TOP_K, VOCABULARY
from tests.engines.in_vllm.conftest import GRAPH, STEP
from tuner import InputError
from tuner.engines.vllm.modules import matrices_of

ATTENTION = "model.layers.0.self_attn"
MIXTURES = [*(("qwen", x) for x in CONFIGS if x != "mxfp4"), ("gpt_oss", "mxfp4")]
MIXTURES += [("qwen2", "w4a16"), ("qwen3_5", "w4a16")]
RELOADED_IN_PLACE = "bf16", "fp8_tensor", "w4a16", "awq", "mxfp4", "nvfp4", "w8a8"


def assert_near(got, wanted, bound=2**-6):
    assert got.shape == wanted.shape and (got - wanted).norm() < bound * wanted.norm()


def check_dense(saved, served, tokens, bound=2**-6):
    x = torch.randn(tokens, HIDDEN).bfloat16()
    qkv = saved.linear(x, *(f"{ATTENTION}.{name}_proj" for name in "qkv"))
    assert_near(served.block.self_attn.qkv_proj(x), qkv, bound)
    assert_near(served.block.self_attn.o_proj(x), saved.linear(x, f"{ATTENTION}.o_proj"), bound)
    assert_near(served.block.mlp(x), saved.gated(x, "model.layers.0.mlp"), bound)
    logits = served.model.compute_logits(x)
    assert_near(logits, saved.linear(x, "lm_head")[:, :VOCABULARY])


def check_experts(saved, served, tokens, present=range(EXPERTS)):
    x, weights = torch.randn(tokens, HIDDEN).bfloat16(), torch.rand(tokens, TOP_K)
    ids = torch.rand(tokens, EXPERTS).argsort()[:, :TOP_K].int()
    ids[-1, -1] = -1  # as vLLM marks padding
    wanted = torch.zeros(tokens, HIDDEN)
    for token, slot in torch.cartesian_prod(torch.arange(tokens), torch.arange(TOP_K)).tolist():
        if (expert := int(ids[token, slot])) in present:
            wanted[token] += weights[token, slot] * saved.expert(x[token], expert)
    assert_near(served.block.mlp.experts.routed_experts.forward_modular(x, weights, ids), wanted)


def reload(served, saved):
    addresses = [x.data_ptr() for x in served.model.parameters()]
    with set_current_vllm_config(served.config):
        reload_weights_from_iterator(served.config, served.model, saved.tensors.items(), True)
    assert addresses == [x.data_ptr() for x in served.model.parameters()]


@pytest.mark.parametrize("form", CONFIGS)
def test_linear_layers(checkpoint, imported, tune, load, said, launches, monkeypatch, form):
    monkeypatch.setenv("VLLM_RELOAD_MODE", "direct" if form in RELOADED_IN_PLACE else "layerwise")
    tune(imported(saved := checkpoint("llama", form)))
    served = load(saved)
    assert "INFO gemm-tuner runs 100.0% of" in said() and "leaves" not in said()
    held = {x.untyped_storage().data_ptr(): x.untyped_storage() for x in served.model.parameters()}
    assert sum(x.nbytes() for x in held.values()) < 1.3 * saved.size
    # Beyond the graphs, vLLM's own kernels run where they can, and FP8 ones round x.
    check_dense(saved, served, GRAPH + 1, 2**-3)
    assert len(launches) == (0 if form.startswith(("bf16", "fp8", "w8a8")) else 4)
    launches.clear()
    reload(served, other := checkpoint("llama", form, seed=1))
    # vLLM rounds fused matrices again, so that they have one scale.
    check_dense(other, served, GRAPH, 2**-4 if form == "fp8_tensor" else 2**-6)
    assert len(launches) == 5


@pytest.mark.parametrize(("family", "form"), MIXTURES)
def test_experts(checkpoint, imported, tune, load, said, monkeypatch, family, form):
    monkeypatch.setenv("VLLM_RELOAD_MODE", "direct" if form in RELOADED_IN_PLACE else "layerwise")
    tune(imported(saved := checkpoint(family, form)))
    served = load(saved)
    assert "routed_experts" in next(x for x in said().splitlines() if "every token count" in x)
    check_experts(saved, served, STEP)
    reload(served, other := checkpoint(family, form, seed=1))
    check_experts(other, served, 2)


@pytest.mark.parametrize("form", ["nvfp4", "modelopt"])
def test_dummy_weights_load(checkpoint, imported, tune, load, said, form):
    tune(imported(saved := checkpoint("qwen", form)))
    attention = load(saved, load_format="dummy").block.self_attn
    assert "routed_experts" in next(x for x in said().splitlines() if "every token count" in x)
    assert attention.o_proj(torch.ones(2, HIDDEN).bfloat16())[0].isfinite().all()


def test_a_damaged_layer_is_named(checkpoint, imported, tune, load):
    tune(imported(saved := checkpoint("llama", "nvfp4")))
    saved.tensors[f"{ATTENTION}.o_proj.weight_global_scale"].zero_()
    with pytest.raises(InputError, match=f"cannot read {ATTENTION}.o_proj: weight_global_scale"):
        reload(load(saved), saved)


def test_import_gives_every_shape_of_linear_attention(checkpoint, imported, tune, missed, said):
    tune(imported(saved := checkpoint("qwen3_5", "fp8_block")))
    assert not missed(saved).exists() and "conv1d" not in said()
    line = next(x for x in said().splitlines() if "in_proj_qkvz" in x)
    assert "may run" in line and "unless the model has rounded x" in line
    assert float(re.search(r"gemm-tuner runs (\S+)%", said())[1]) < 70


def test_weights_in_vllms_own_layout_are_refused(checkpoint, imported, tune, load):
    """It may have reordered rows and kept the shape, so no check of ours could tell."""
    tune(imported(saved := checkpoint("qwen", "bf16")))
    served = load(saved)
    with set_current_vllm_config(served.config), pytest.raises(InputError, match="layout of its"):
        reload_weights_from_iterator(served.config, served.model, [], False)


def test_weights_in_our_layout_are_not_saved(checkpoint, imported, tune, load, tmp_path):
    tune(imported(saved := checkpoint("qwen", "bf16")))
    with pytest.raises(InputError, match="without GEMM_TUNER_TABLES to save"):
        ShardedStateLoader.save_model(load(saved).model, str(tmp_path))
    assert not [*tmp_path.glob("*.safetensors")]


def test_an_embedding_that_is_the_head_is_taken(tmp_path, imported, tune, load, said, launches):
    sizes = {"hidden_size": HIDDEN, "intermediate_size": 128, "vocab_size": VOCABULARY}
    sizes |= {"num_hidden_layers": 1, "head_dim": 64, "final_logit_softcapping": None}
    gemma = transformers.Gemma2ForCausalLM(transformers.Gemma2Config(**sizes)).bfloat16()
    gemma.save_pretrained(tmp_path / "gemma")
    tune(imported(saved := SimpleNamespace(folder=tmp_path / "gemma")))
    x = torch.randn(2, HIDDEN).bfloat16()
    assert_near((model := load(saved).model).compute_logits(x).float(), gemma.lm_head(x).float())
    assert len(launches) == 1 and "embed_tokens" in said()
    multimodal = torch.nn.ModuleDict({"language_model": model})
    assert "language_model.model.embed_tokens" in matrices_of(multimodal)


@pytest.mark.parametrize(("gpus", "has_total"), [(2, True), (2, False), (EXPERTS, True)])
def test_a_gpu_with_some_of_the_experts_leaves_out_the_rest(
    checkpoint, missed, tune, load, said, launches, gpus, has_total
):
    """One process plays the last GPU. With one expert, it has fewer than a token chooses."""
    real, own, total = FusedMoEParallelConfig.make, EXPERTS // gpus, f" total_experts: {EXPERTS},"

    def last_gpu(*arguments, **keywords):
        return replace(real(*arguments, **keywords), use_ep=True, ep_size=gpus, ep_rank=gpus - 1)

    saved = checkpoint("qwen", "w4a16")
    with patch.object(FusedMoEParallelConfig, "make", last_gpu):
        text = (config := missed(saved)).read_text()
        config.write_text(text if has_total else text.replace(total, ""))
        tune(config)
        served = load(saved)
    assert f"experts: {own},{total}" in text
    check_experts(saved, served, GRAPH, present=range(EXPERTS - own, EXPERTS))
    assert {x.total_experts for x in launches if x.experts} == {EXPERTS if has_total else 0}
    assert (f"tuned without `total_experts: {EXPERTS}`" in said()) != has_total


@pytest.mark.parametrize(("rank", "speaks"), [(EXPERTS % 3, True), (3 - EXPERTS % 3, False)])
def test_the_first_gpu_with_fewer_experts_reports_too(checkpoint, missed, said, rank, speaks):
    real = FusedMoEParallelConfig.make

    def one_of_three(*arguments, **keywords):
        return replace(real(*arguments, **keywords), use_ep=True, ep_size=3, ep_rank=rank)

    with (
        patch.object(FusedMoEParallelConfig, "make", one_of_three),
        patch("tuner.engines.vllm.hooks.get_tensor_model_parallel_rank", lambda: rank),
    ):
        own = missed(checkpoint("qwen", "w4a16")).with_stem(f"missed_rank{rank}")
    assert own.exists() == ("no table was given" in said()) == speaks
