"""Expert parallelism, padding, towers, prediction layers, and what a checkpoint's headers say."""

import json

import pytest

from tests.cpp import need_extra

need_extra("transformers")

from tests.engines.checkpoints import CONFIGS, Checkpoint  # noqa: E402
from tests.importers.small_models import config_of  # noqa: E402

QWEN, LLAVA = "Qwen3MoeForCausalLM", "LlavaForConditionalGeneration"


@pytest.mark.parametrize(
    ("flags", "experts", "inner", "queries"),
    [
        ("--expert-parallel 4", 4, 32, 32),
        ("--expert-parallel 16 --tensor-parallel 2", 1, 32, 16),
        ("--expert-parallel 2 --tensor-parallel 8", 8, 8, 4),
    ],
)
def test_expert_parallelism(saved, imported, flags, experts, inner, queries):
    done = imported(saved(QWEN, dtype="bfloat16"), *flags.split())
    (x,) = done.experts.values()
    assert (x.experts, x.total_experts, x.top_k, x.intermediate_size) == (experts, 16, 8, inner)
    assert done.sizes["self_attn_q_proj"] == (48, queries) and done.sizes["mlp_gate"] == (48, 16)


@pytest.mark.parametrize(
    ("changes", "flags", "offer"),
    [
        (
            {},
            "--expert-parallel 3",
            "16 experts, which 3 GPUs cannot split evenly; try 2, 4, 8, 16 GPUs",
        ),
        (
            {"moe_intermediate_size": 36},
            "--tensor-parallel 8",
            "try --tensor-parallel 8 --expert-parallel 8, or --expert-parallel 8, or 2, 4 GPUs",
        ),
        ({}, "--tensor-parallel 16", "try --expert-parallel 16, or 2, 4, 8 GPUs"),
        (
            {"mlp_only_layers": [0, 1]},
            "--expert-parallel 2",
            "no stack of experts; try --tensor-parallel 2",
        ),
        ({}, "--tensor-parallel 4 --expert-parallel 6", "one must divide the other"),
    ],
)
def test_a_refusal_offers_what_would_work(saved, command, changes, flags, offer):
    done = command("import", saved(QWEN, **changes), *flags.split())
    assert done.code == 2 and done.err.rstrip().endswith(offer)


@pytest.mark.parametrize(("gpus", "inner"), [(2, 1440), (4, 736), (8, 384)])
def test_gpt_osss_experts_are_shared_in_whole_groups(saved, imported, gpus, inner):
    sizes = {"hidden_size": 64, "intermediate_size": 2880}
    source = saved("GptOssForCausalLM", **sizes, quantization_config={"quant_method": "mxfp4"})
    assert (
        imported(source, "--tensor-parallel", gpus).experts["mlp_experts"].intermediate_size
        == inner
    )


def test_text_only(saved, imported):
    done = imported(saved(LLAVA), "--text-only", "--fuse")
    assert done.sizes == imported(saved("LlamaForCausalLM"), "--fuse").sizes
    assert "by --text-only: model.vision_tower" in done.err and "convolutions" not in done.err
    assert "has no tower" in imported(saved("LlamaForCausalLM"), "--text-only").err


def test_a_tower_that_cannot_be_cut_stays_whole(saved, imported):
    vision = config_of(LLAVA).vision_config.to_dict() | {"num_attention_heads": 3}
    done = imported(saved(LLAVA, vision_config=vision), "--tensor-parallel", 2)
    assert done.sizes["vision_tower_self_attn_q_proj"] == (48, 48)
    assert done.sizes["language_model_self_attn_q_proj"] == (48, 16)
    assert "Not sharded: model.vision_tower" in done.err


def test_prediction_layers_are_named(saved, imported):
    assert (
        "(MTP) layers, of which the config states 3" in imported(saved(QWEN, num_mtp_modules=3)).err
    )
    assert "MTP" not in imported(saved(QWEN, num_nextn_predict_layers=0)).err


@pytest.mark.parametrize("own", [{}, {"auto_map": {"AutoConfig": "own.Config"}}])
def test_a_model_that_cannot_be_built_is_sent_to_the_plug_in(saved, command, own):
    done = command("import", saved(QWEN, model_type="own", architectures=["Own"], **own))
    assert done.code == 2 and "GEMM_TUNER_MISSES" in done.err


@pytest.mark.parametrize(
    ("stored", "block", "found", "words"),
    [
        ("bf16", CONFIGS["awq"], "none", "are not quantised"),
        ("awq", CONFIGS["awq"] | {"modules_to_not_convert": ["mlp"]}, "int4_g64_zp", "another way"),
        ("fp8_block", None, "fp8_block", "another way"),
        ("fp8_channel", CONFIGS["fp8_block"], "fp8_channel", "another way"),
        ("awq", None, None, "tensors that no quantisation config describes"),
    ],
)
def test_headers_say_what_is_quantised(imported, tmp_path, stored, block, found, words):
    saved = Checkpoint(tmp_path / "model", "llama", stored)
    config = saved.folder / "config.json"
    config.write_text(json.dumps(saved.config | {"quantization_config": block}))
    done = imported(saved.folder)
    assert done.formats.get("mlp_down_proj") == found and words in done.err
    assert "these tensors are" not in imported(config.rename(saved.folder / "other.json")).err
