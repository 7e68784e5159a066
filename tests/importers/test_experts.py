"""A model's stacked experts become experts entries."""

import pytest

from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.model import Experts

QWEN, MIXTRAL, GPT_OSS = "Qwen2MoeForCausalLM", "MixtralForCausalLM", "GptOssForCausalLM"
NEMOTRON, LLAMA4 = "NemotronHForCausalLM", "Llama4ForCausalLM"
WIDE = {"hidden_size": 256, "intermediate_size": 384}
FP8 = {"quant_method": "fp8", "weight_block_size": [128, 128]}


def test_routed_experts_are_one_entry_and_the_rest_are_layers(saved, imported):
    source = saved(QWEN, num_experts_per_tok=5, shared_expert_intermediate_size=64)
    done = imported(source, "--tensor-parallel", 2, "--fuse-gates")
    sizes = {"experts": 16, "top_k": 5, "hidden_size": 48, "intermediate_size": 16}
    assert done.experts == {"mlp_experts": Experts(dtype=DType.FP16, **sizes)}
    assert {name: x for name, x in done.sizes.items() if name.startswith("mlp")} == {
        "mlp_gate": (48, 16),
        "mlp_shared_expert_gate_up_proj": (48, 64),
        "mlp_shared_expert_down_proj": (32, 48),
        "mlp_shared_expert_gate": (48, 1),
    }
    assert {x.count for x in done.model.layers if x.name != "lm_head"} == {2}
    assert "lower `count`" not in done.err and "workspace" not in done.text


@pytest.mark.parametrize(
    ("architecture", "changes", "epilogue", "format_"),
    [
        (MIXTRAL, {"hidden_act": "gelu_pytorch_tanh"}, Epilogue.GEGLU, "none"),
        (MIXTRAL, {"quantization_config": FP8}, Epilogue.SWIGLU, "fp8_block"),
        (MIXTRAL, {"quantization_config": {"quant_method": "awq"}}, "swiglu", "int4_g128_zp"),
        (GPT_OSS, {}, Epilogue.BIAS_CLAMPED_SWIGLU, "none"),
        (
            GPT_OSS,
            {"quantization_config": {"quant_method": "mxfp4"}},
            "bias_clamped_swiglu",
            "mxfp4",
        ),
    ],
    ids=range(5),
)
def test_gates_biases_and_formats(saved, imported, architecture, changes, epilogue, format_):
    (x,) = imported(saved(architecture, **WIDE, **changes)).experts.values()
    assert (x.hidden_size, x.intermediate_size) == (256, 384)
    assert (x.epilogue, x.quantization) == (epilogue, format_)


@pytest.mark.parametrize(
    ("architecture", "changes", "flags", "why"),
    [
        (MIXTRAL, {"hidden_act": "relu"}, "", "their gate is not swiglu"),
        (NEMOTRON, {"mlp_hidden_act": "relu"}, "", "no gate, and their activation is not relu2"),
        (LLAMA4, {"num_experts_per_tok": 2}, "", "has an input of its own"),
        (MIXTRAL, {}, "--dtype fp32", "dtype: experts take x in bf16 or fp16"),
        (MIXTRAL, {}, "--tensor-parallel 4", "intermediate_size: 20 is not a multiple of 8"),
        (MIXTRAL, {"quantization_config": FP8 | {"ignore": ["w2"]}}, "", "differ in format"),
    ],
    ids=range(6),
)
def test_what_an_entry_cannot_express_is_named(saved, imported, architecture, changes, flags, why):
    done = imported(saved(architecture, **changes), *flags.split())
    assert not done.experts and any(x.endswith("experts_down_proj") for x in done.sizes)
    assert why in done.err and "lower `count`" in done.err


def test_experts_in_one_flat_matrix_are_named_as_experts(saved, imported):
    said = imported(saved("DbrxForCausalLM")).err
    assert "write their entry: transformer.blocks.*.ffn.experts.mlp.w1" in said
    assert "no known product" not in said


def test_llama_4s_experts_take_an_x_that_is_already_weighted(saved, imported):
    done = imported(saved(LLAMA4, **WIDE, num_experts_per_tok=1, quantization_config=FP8))
    (x,) = done.experts.values()
    assert (x.hidden_size, x.intermediate_size, x.quantization) == (256, 384, "fp8_block")
    assert (x.top_k, x.epilogue) == (1, "swiglu") and "Multiply x by the router's" in done.text


def test_nemotrons_experts_have_no_gate(saved, imported):
    block = {"quant_method": "modelopt", "quant_algo": "NVFP4", "ignore": ["*.o_proj"]}
    source = saved(NEMOTRON, hidden_size=64, moe_intermediate_size=192, quantization_config=block)
    (x,) = imported(source, "--tensor-parallel", 2).experts.values()
    assert (x.epilogue, x.quantization, x.problem(1).m) == ("relu2", "nvfp4", 96)


@pytest.mark.parametrize("limit", [10.0, 2.5])
def test_deepseek_v4s_gates_have_its_limit(saved, imported, limit):
    done = imported(saved("DeepseekV4ForCausalLM", swiglu_limit=limit), "--fuse-gates")
    (shared,) = (x.linear for x in done.model.layers if x.name.endswith("gate_up_proj"))
    assert {(x.epilogue, x.gate_limit) for x in (*done.experts.values(), shared)} == {
        ("swiglu", limit)
    }
    assert {"self_attn_qkv_a_proj", "self_attn_compressor_kv_gate_proj"} <= done.sizes.keys()


@pytest.mark.parametrize(("size", "is_noted"), [(384, False), (320, True)])
def test_a_gate_that_ends_inside_a_block_of_scales_is_noted(saved, imported, size, is_noted):
    done = imported(saved(MIXTRAL, intermediate_size=size, quantization_config=FP8))
    assert done.experts and ("end inside a block of scales" in done.err) == is_noted


def test_a_long_prefill_needs_no_workspace_key(saved, imported):
    source = saved(MIXTRAL, **WIDE)
    done = imported(source, "--tokens", 400_000)
    assert done.model.conditions.workspace_bytes == 1 << 30 and "workspace" not in done.text
