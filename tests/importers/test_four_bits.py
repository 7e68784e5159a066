"""4-bit checkpoints as each quantiser describes them."""

import json

import pytest

LLAMA = "LlamaForCausalLM"
SIZES = {"hidden_size": 256, "intermediate_size": 384, "head_dim": 32}
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 128, "version": "gemm", "zero_point": True}
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128, "sym": True, "desc_act": False}


def compressed(inputs=None, layout="pack-quantized", **weights):
    weights = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 128} | weights
    group = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}
    return preset(g=group) | {"format": layout}


def preset(**groups):
    return {"quant_method": "compressed-tensors", "config_groups": groups, "ignore": ["lm_head"]}


def formats(done):
    return {x.name: x.linear.quantization for x in done.model.layers}


@pytest.fixture
def llama(saved):
    return lambda block: saved(LLAMA, **SIZES, quantization_config=block)


@pytest.mark.parametrize(
    ("block", "wanted"),
    [
        (AWQ, "int4_g128_zp"),
        (AWQ | {"group_size": 64, "version": "GEMM", "zero_point": False}, "int4_g64"),
        (GPTQ, "int4_g128"),
        (GPTQ | {"group_size": 32, "sym": False, "checkpoint_format": "gptq_v2"}, "int4_g32_zp"),
        (GPTQ | {"group_size": -1, "desc_act": True}, "int4_channel"),
        (GPTQ | {"desc_act": True, "static_groups": True}, "int4_g128"),
        (compressed(actorder="weight"), "int4_g128"),
        (compressed(strategy="channel", group_size=None, symmetric=False), "int4_channel_zp"),
        (compressed(layout="mxfp4-pack-quantized", type="float", group_size=32), "mxfp4"),
        (preset(W4A16_ASYM=["Linear"]), "int4_g128_zp"),
    ],
    ids=range(10),
)
def test_each_format_is_listed_and_the_head_is_plain(llama, imported, block, wanted):
    done = imported(llama(block))
    found = formats(done)
    assert found.pop("lm_head") == "none" and [*found.values()] == [wanted] * 7
    assert {*done.dtypes.values()} == {"bf16"} and "Left out" not in done.err


@pytest.mark.parametrize(
    ("block", "obstacle"),
    [
        (AWQ | {"version": "gemv"}, "the gemv layout"),
        (GPTQ | {"checkpoint_format": "marlin"}, "the marlin layout"),
        (GPTQ | {"desc_act": True}, "activation order"),
        (GPTQ | {"bits": 3}, "3-bit weights"),
        (GPTQ | {"group_size": 16}, "groups of 16"),
        (GPTQ | {"pack_dtype": "int16"}, "words of int16"),
        (compressed(actorder="group"), "activation order"),
        (compressed(num_bits=8), "int8 with scales by group"),
        (compressed(inputs={"num_bits": 8}), "W4A8, which quantises x"),
        (compressed(layout="marlin-24"), "the marlin-24 layout"),
        (compressed(type="float", group_size=16), "4-bit floats that are not MXFP4"),
        (compressed(strategy="tensor_group"), "scales by tensor_group"),
        (preset(MXFP8=["Linear"]), "MXFP8"),
    ],
    ids=range(13),
)
def test_what_no_layer_can_have_is_named(llama, imported, block, obstacle):
    done = imported(llama(block))
    assert [*done.sizes] == ["lm_head"] and f"no layer can have ({obstacle}): " in done.err


def test_a_matrix_with_a_partial_group_is_left_out(saved, imported):
    done = imported(saved(LLAMA, **SIZES | {"intermediate_size": 320}, quantization_config=AWQ))
    assert len(done.sizes) == 7 and "mlp_down_proj" not in done.sizes
    assert "(320 inputs, not a multiple of 128): model.layers.*.mlp.down_proj" in done.err


def test_autoawqs_own_file_has_other_keys(saved, imported, tmp_path):
    (tmp_path / "quant_config.json").write_text(json.dumps({"w_bit": 4, "q_group_size": 64}))
    assert formats(imported(saved(LLAMA, **SIZES)))["mlp_up_proj"] == "int4_g64_zp"


def test_single_layers_may_have_their_own_settings_and_only_like_ones_are_fused(llama, imported):
    rules = {"+:.*q_proj": {"group_size": 128, "sym": True}, "-:.*down_proj": {}}
    block = GPTQ | {"group_size": 32, "sym": False, "dynamic": rules}
    done = imported(llama(block | {"extra_config": {"o_proj": {"bits": 8}}}), "--fuse-gates")
    assert formats(done) == {
        "self_attn_q_proj": "int4_g128",
        **dict.fromkeys(("self_attn_k_proj", "self_attn_v_proj"), "int4_g32_zp"),
        "mlp_gate_up_proj": "int4_g32_zp",
        **dict.fromkeys(("mlp_down_proj", "lm_head"), "none"),
    }
    assert "epilogue: swiglu" in done.text and "(8-bit weights)" in done.err


def test_a_wide_layer_gets_a_workspace_that_fits(saved, imported):
    source = saved(LLAMA, **SIZES | {"intermediate_size": 131200}, quantization_config=AWQ)
    assert imported(source).model.conditions.workspace_bytes == 64 << 20


def test_a_layer_that_no_workspace_holds_is_an_error(saved, command):
    source = saved(LLAMA, **SIZES | {"intermediate_size": 1 << 23}, quantization_config=AWQ)
    done = command("import", source)
    assert done.code == 2 and "down_proj, of 256x8388608, is too large for any" in done.err


@pytest.mark.parametrize(
    ("size", "gpus", "refusal"),
    [(128, 2, "192 would cut through its groups of 128"), (-1, 8, "its packed runs of 32")],
)
def test_a_share_has_whole_groups(llama, imported, command, size, gpus, refusal):
    done = imported(llama(AWQ | {"group_size": 64}), "--fuse", "--tensor-parallel", 2)
    assert (done.sizes["self_attn_qkv_proj"], done.sizes["mlp_down_proj"]) == (
        (256, 192),
        (192, 256),
    )
    refused = command("import", llama(AWQ | {"group_size": size}), "--tensor-parallel", gpus)
    assert refused.code == 2 and refusal in refused.err
