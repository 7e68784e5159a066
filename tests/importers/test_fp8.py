"""FP8 checkpoints as each quantiser describes them."""

import json

import pytest

LLAMA = "LlamaForCausalLM"
BY_BLOCK = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
E4M3 = {"num_bits": 8, "type": "float"}
CHANNEL, BLOCK = ("fp8_channel", True), ("fp8_block", True)


def group(targets="Linear", inputs=E4M3, **weights):
    return {"targets": [targets], "weights": E4M3 | weights, "input_activations": inputs}


def compressed(**groups):
    return {"quant_method": "compressed-tensors", "config_groups": groups, "ignore": ["lm_head"]}


def modelopt(algorithm, **rest):
    return {"quant_method": "modelopt", "quant_algo": algorithm} | rest


def formats(done):
    return {x.name: (x.linear.quantization, x.linear.quantize_inputs) for x in done.model.layers}


@pytest.mark.parametrize(
    ("block", "wanted"),
    [
        (BY_BLOCK, BLOCK),
        ({"quant_method": "fp8", "activation_scheme": "static"}, CHANNEL),
        ({"quant_method": "fbgemm_fp8", "activation_scale_ub": None}, CHANNEL),
        (compressed(g=group(strategy="channel")), CHANNEL),
        (compressed(g=group(strategy="tensor")), CHANNEL),
        (compressed(g=group(strategy="channel", inputs=None)), ("fp8_channel", False)),
        (compressed(g=group(strategy="block", block_structure=[128, 128])), BLOCK),
        (compressed(FP8_BLOCK=["Linear"]), BLOCK),
        (modelopt("FP8", config_groups={"g": group()}, ignore=["lm_head"]), CHANNEL),
        (modelopt("FP8_PER_CHANNEL_PER_TOKEN"), CHANNEL),
        (
            modelopt("FP8_PB_WO", config_groups={"g": group()}, ignore=["lm_head"]),
            ("fp8_block", False),
        ),
    ],
    ids=range(11),
)
def test_each_format_is_listed_and_the_head_is_plain(saved, imported, block, wanted):
    done = imported(saved(LLAMA, quantization_config=block))
    found = formats(done)
    assert found.pop("lm_head") == ("none", False) and [*found.values()] == [wanted] * 7
    assert {*done.dtypes.values()} == {"bf16"} and "Left out" not in done.err


@pytest.mark.parametrize(
    "block",
    [
        BY_BLOCK | {"fmt": "e5m2"},
        BY_BLOCK | {"weight_block_size": [1, 32]},
        compressed(g=group(strategy="group", group_size=32)),
        compressed(g=group(strategy="channel", type="int", symmetric=False)),
        compressed(g=group(strategy="channel", symmetric=False)),
    ],
    ids=range(5),
)
def test_other_formats_are_left_out_by_name(saved, imported, block):
    done = imported(saved(LLAMA, quantization_config=block))
    assert [*done.sizes] == ["lm_head"] and "in a format that no layer can have" in done.err


def test_a_group_that_names_a_layer_goes_before_one_for_its_class(saved, imported):
    groups = {"all": group(strategy="channel"), "mlp": group("re:.*(gate|up)_proj", num_bits=4)}
    groups["down"] = group("re:.*down_proj", strategy="block", block_structure=[128, 128])
    found = formats(imported(saved(LLAMA, quantization_config=compressed(**groups))))
    assert (found["self_attn_q_proj"], found["mlp_down_proj"], len(found)) == (CHANNEL, BLOCK, 6)


def test_and_a_name_before_a_pattern(saved, imported):
    groups = {"all": group("re:.*proj"), "one": group("model.layers.0.mlp.up_proj", num_bits=4)}
    done = imported(saved(LLAMA, quantization_config=compressed(**groups)))
    assert {x.name: x.count for x in done.model.layers}["mlp_up_proj"] == 1


def test_experts_may_have_another_type(saved, imported):
    done = imported(saved("MixtralForCausalLM", expert_dtype="fp4", quantization_config=BY_BLOCK))
    assert formats(done)["self_attn_q_proj"] == BLOCK and not any(
        "experts" in x for x in done.sizes
    )


def test_modelopt_may_choose_for_each_layer(saved, imported, tmp_path):
    layers = {"model.layers.0.mlp.up_proj": "FP8", "model.layers.1.mlp.up_proj": "MXFP8"}
    own = {name: {"quant_algo": x} for name, x in layers.items()}
    settings = {"quantization": {"quant_algo": "MIXED_PRECISION", "quantized_layers": own}}
    (tmp_path / "hf_quant_config.json").write_text(json.dumps(settings))
    done = imported(saved(LLAMA))
    counts = {x.name: x.count for x in done.model.layers if x.linear.quantization != "none"}
    assert counts == {"mlp_up_proj": 1} and "Left out" in done.err


def test_dtype_still_lists_plain_matrices(saved, imported):
    done = imported(saved(LLAMA, quantization_config=BY_BLOCK), "--dtype", "fp8_e4m3")
    assert {*formats(done).values()} == {("none", False)} and done.dtypes[
        "mlp_up_proj"
    ] == "fp8_e4m3"


def test_blocks_are_fused_and_sharded_only_whole(saved, imported, command):
    source = saved(LLAMA, intermediate_size=256, quantization_config=BY_BLOCK)
    done = imported(source, "--fuse-gates")
    assert done.sizes["mlp_gate_up_proj"] == (48, 512) and "self_attn_k_proj" in done.sizes
    refused = command("import", source, "--tensor-parallel", "2")
    assert refused.code == 2 and "would cut through its scale blocks of 128" in refused.err
