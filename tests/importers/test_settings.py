"""Every setting of a quantisation block is followed, or known to be harmless, or named."""

import json
from contextlib import suppress

import pytest

from tests.importers.blocks import (
    AUTOROUND,
    AWQ,
    E4M3,
    FP8,
    GPTQ,
    GPTQMODEL_FP8,
    MODELOPT,
    NVFP4,
    SIZES,
    W4A16,
    compressed,
    int4,
    quark,
    quark_layer,
)
from tuner.core.errors import InputError
from tuner.importers.quantisation.readers import read_scheme

LLAMA = "LlamaForCausalLM"


@pytest.fixture
def llama(saved, imported):
    return lambda block: imported(saved(LLAMA, **SIZES, quantization_config=block))


def transforms(*locations):
    uses = [{"targets": ["Linear"], "location": x} for x in locations]
    return {"transform_config": {"config_groups": {"u": {"type": "hadamard", "apply": uses}}}}


@pytest.mark.parametrize(
    ("block", "wanted"),
    [
        (FP8 | {"fmt": "float8_e4m3fn", "scale_fmt": "ue8m0"}, "fp8_block"),
        (MODELOPT | {"group_size": 128}, "fp8_block"),
        (AUTOROUND, "int4_g128"),
        (AUTOROUND | {"packing_format": "auto_round:auto_awq", "sym": False}, "int4_g128_zp"),
        (GPTQ | {"damp_percent": 0.1, "meta": {"uri": "x"}, "rotation": None}, "int4_g128"),
        (W4A16 | {"transform_config": {}, "sparsity_config": {"format": "dense"}}, "int4_g128"),
        (quark(), "fp8_channel"),
        (quark(qscheme="per_block", block_size=[128, 128]), "fp8_block"),
    ],
    ids=range(8),
)
def test_a_block_that_is_understood_needs_no_note(llama, block, wanted):
    done = llama(block)
    assert [*done.formats.values()] == [wanted] * 7 + ["none"] and "note:" not in done.err


@pytest.mark.parametrize(
    ("block", "obstacle"),
    [
        (GPTQMODEL_FP8, "GPTQModel's FP8, which divides by weight_scale_inv"),
        (GPTQMODEL_FP8 | {"format": "float8_e5m2"}, "float8_e5m2 weights"),
        (FP8 | {"fmt": "float8_e4m3fnuz"}, "float8_e4m3fnuz weights"),
        (MODELOPT | {"group_size": 64}, "FP8 in blocks of 64 x 64"),
        (
            compressed(("Linear", E4M3 | {"block_structure": [64, 128]})) | MODELOPT,
            "FP8 in blocks of 64 x 128",
        ),
        (GPTQ | {"activation": "w4afp8"}, "`activation`, which quantises x"),
        (AUTOROUND | {"act_bits": 8}, "W4A8, which quantises x"),
        (AUTOROUND | {"data_type": "nv_fp"}, "4-bit weights of type nv_fp"),
        (AUTOROUND | {"packing_format": "auto_round:mlx"}, "the auto_round:mlx layout"),
        (compressed(("Linear", NVFP4 | {"group_size": 32})), "NVFP4 in groups of 32"),
        (compressed(("Linear", E4M3), format="dense"), "the dense layout"),
        (compressed(("Linear", int4(32) | {"type": "codebook"})), "weights of type codebook"),
        (quark(dtype="fp8_e5m2"), "Quark's fp8_e5m2"),
        (quark(ch_axis=1), "FP8 with scales per_channel along axis 1"),
        (quark() | {"export": {"weight_format": "fake_quantized"}}, "fake_quantized weights"),
    ],
    ids=range(15),
)
def test_a_format_that_only_resembles_ours_is_left_out_by_name(llama, block, obstacle):
    done = llama(block)
    assert [*done.sizes] == ["lm_head"] and f"no layer can have ({obstacle}): " in done.err


@pytest.mark.parametrize(
    ("block", "words"),
    [
        (GPTQ | {"rotation": "hadamard"}, "rotated (`rotation`), so some layers need a transform"),
        (AUTOROUND | {"rotation_config": {"block_size": 32}}, "rotated (`rotation_config`)"),
        (W4A16 | transforms("weight_input", "input"), "rotated (`transform_config`)"),
        (W4A16 | transforms("weight_input"), "`transform_config` are all inside the weights"),
        (quark() | {"algo_config": [{"name": "rotation"}]}, "rotated (`algo_config`)"),
        (W4A16 | {"sparsity_config": {"format": "sparse-bitmask"}}, "stored as sparse-bitmask"),
        (FP8 | {"activation_scheme": "static"}, "calibrated scales for x"),
        (FP8 | {"activation_scheme": "tensor"}, '(fp8): `activation_scheme: "tensor"`.'),
        (AWQ | {"signed": False}, "(awq): `signed: false`."),
        (GPTQ | {"adapter": {"rank": 32}}, "(gptq): `adapter`."),
        (GPTQ | {"dynamic": {".*q_proj": {"offset": 1}}}, "(gptq): `offset: 1`."),
        (MODELOPT | {"pre_quant_scale": True}, "`pre_quant_scale: true`."),
        (compressed(("Linear", int4(32) | {"shift": 2})), "(compressed-tensors): `shift: 2`."),
        (quark() | {"algo_config": [{"name": "svdquant"}]}, '`algo_config: "svdquant"`.'),
        (GPTQ | {"meta": {"rotation": "hadamard"}}, "rotated (`rotation`)"),
        (W4A16 | {"config_groups": {"FP8": ["Linear"]}}, "calibrated scales for x"),
        (quark(is_scale_quant=True), "(quark): `is_scale_quant: true`."),
    ],
    ids=range(17),
)
def test_a_setting_that_may_change_the_arithmetic_is_named(llama, block, words):
    done = llama(block)
    assert words in done.err and len(done.sizes) == 8


def rounding(weights, **inputs):
    block = compressed(("Linear", weights))
    block["config_groups"]["group_0"]["input_activations"] = {"dynamic": True} | inputs
    return block


@pytest.mark.parametrize(
    ("block", "has_plan"),
    [
        (rounding(E4M3, type="float", group_size=128), True),
        (rounding(E4M3, type="float", group_size=32), False),
        (rounding(E4M3 | {"strategy": "channel"}, type="float", group_size=128), False),
        (rounding(E4M3, type="float", symmetric=False), False),
        (rounding(E4M3, type="float", num_bits=4), False),
        (rounding(E4M3, type="int"), False),
        (
            quark() | {"global_quant_config": quark_layer() | {"input_tensors": {"dtype": "int8"}}},
            False,
        ),
    ],
    ids=range(7),
)
def test_x_is_rounded_only_as_a_plan_can_and_any_other_way_is_named(llama, block, has_plan):
    done = llama(block)
    assert done.model.layers[0].linear.quantize_inputs == has_plan
    assert ("with zero points or by groups that no plan has" in done.err) != has_plan


@pytest.mark.parametrize(
    "block",
    [
        *(GPTQ | {key: "false"} for key in ("sym", "desc_act", "lm_head")),
        AWQ | {"zero_point": "false"},
        compressed(("Linear", int4(128) | {"symmetric": "false"}), ignore=[]),
    ],
    ids=range(5),
)
def test_a_flag_in_quotes_is_refused(block):
    with pytest.raises(InputError, match="is neither true nor false"):
        read_scheme(block)


def test_gptqmodel_spares_what_has_false_for_its_settings(llama):
    found = llama(GPTQ | {"dynamic": {".*down_proj": False}}).formats
    assert (found["mlp_up_proj"], found["mlp_down_proj"]) == ("int4_g128", "none")


def test_a_block_with_no_weights_still_names_its_transforms(llama):
    assert "rotated" in llama({"quant_method": "compressed-tensors"} | transforms("input")).err


@pytest.mark.parametrize(("own", "bound"), [({}, 1200.0), ({"activation_scale_ub": 50.0}, 50.0)])
def test_x_is_not_rounded_where_fbgemm_would_clip_it(llama, own, bound):
    done = llama({"quant_method": "fbgemm_fp8"} | own)
    assert done.formats["mlp_up_proj"] == "fp8_channel"
    assert not any(x.linear.quantize_inputs for x in done.model.layers)
    assert f"clips x at {bound} (`activation_scale_ub`)" in done.err


def test_quark_has_settings_for_single_layers_and_takes_the_head_unless_told(llama):
    own = {"*down_proj": quark_layer(dtype="int4"), "*self_attn*": quark_layer(dtype="bfloat16")}
    found = llama(quark() | {"layer_quant_config": own, "exclude": []}).formats
    assert [*found.values()] == ["none"] * 4 + ["fp8_channel"] * 3 and "lm_head" in found


@pytest.mark.parametrize("is_beside", [False, True])
def test_what_modelopt_spares_keeps_the_format_beneath(llama, tmp_path, is_beside):
    layers = {f"model.layers.{x}.mlp": {"quant_algo": "NVFP4", "group_size": 16} for x in (0, 1)}
    top = {"quant_algo": "MIXED_PRECISION", "quantized_layers": layers, "group_size": 16}
    top |= {"ignore": ["*.q_proj", "*.k_proj", "lm_head"]}
    base = FP8 | {"modules_to_not_convert": ["k_proj"]}
    if is_beside:
        (tmp_path / "hf_quant_config.json").write_text(json.dumps({"quantization": top}))
    done = llama(base if is_beside else base | top)
    attention = "fp8_block", "none", "fp8_block", "fp8_block"
    assert [*done.formats.values()] == [*attention, *["nvfp4"] * 3, "none"]
    assert "understood" not in done.err


@pytest.mark.parametrize(
    ("block", "share"),
    [
        (GPTQ, "100% of the bytes of the model's matrices"),
        # The layers have 2 x 458,752 weights, and the head has 51,200 of 16 bits.
        (GPTQ | {"bits": 2}, "30.8% of the bytes of the model's matrices"),
        (compressed(("Linear", int4(16))), "18.2% of the bytes of the model's matrices"),
        (
            {"quant_method": "acme"},
            "10% of the bytes of the model's matrices, if the quantised weights of unstated "
            "width have 8 bits",
        ),
    ],
    ids=range(4),
)
def test_import_ends_with_the_share_that_it_covers(llama, block, share):
    done = llama(block)
    assert done.err.splitlines()[-1] == f"The config covers {share}."
    assert f"# The config covers {share[:20]}" in done.text


def damaged(settings):
    for key, value in settings.items():
        for wrong in (None, True, 3, "x", [], [3], [[]], {"x": 3}, {"x": {}}):
            yield settings | {key: wrong}
        if isinstance(value, dict):
            yield from (settings | {key: x} for x in damaged(value))


@pytest.mark.parametrize(
    "block",
    [
        FP8 | {"expert_dtype": "fp4", "bits": 8},
        AWQ,
        AUTOROUND | {"extra_config": {"mlp": {"bits": 8}}, "dynamic": {".*": {"bits": 8}}},
        MODELOPT | {"quantized_layers": {"mlp": {"quant_algo": "FP8"}}},
        W4A16 | MODELOPT,
        W4A16 | transforms("input") | {"sparsity_config": {"format": "dense"}},
        quark() | {"layer_quant_config": {"*": quark_layer()}},
    ],
    ids=range(7),
)
def test_a_value_of_the_wrong_type_gives_rules_or_a_message(block):
    for each in damaged(json.loads(json.dumps(block))):
        with suppress(InputError):
            assert read_scheme(each).method
