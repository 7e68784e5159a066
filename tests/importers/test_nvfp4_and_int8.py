"""Checkpoints in NVFP4 and in int8."""

import pytest

from tests.importers.blocks import NVFP4, SIZES, compressed

INT8 = {"num_bits": 8, "type": "int", "strategy": "channel"}
BY_TOKEN = INT8 | {"strategy": "token", "dynamic": True}


def group(weights, x=None, **rest):
    block = compressed(("Linear", weights), **rest)
    block["config_groups"]["group_0"]["input_activations"] = x
    return block


def preset(name):
    return compressed() | {"config_groups": {name: ["Linear"]}}


def modelopt(algorithm, **rest):
    return {"quant_method": "modelopt", "quant_algo": algorithm, "group_size": 16} | rest


@pytest.fixture
def llama(saved, imported):
    def run(block, *flags):
        return imported(saved("LlamaForCausalLM", **SIZES, quantization_config=block), *flags)

    return run


@pytest.mark.parametrize(
    ("block", "format_", "rounds", "words"),
    [
        (group(NVFP4, format="nvfp4-pack-quantized"), "nvfp4", False, ""),
        (group(NVFP4, NVFP4 | {"dynamic": "local"}), "nvfp4", False, "take x as it is"),
        (preset("NVFP4"), "nvfp4", False, "take x as it is"),
        (modelopt("NVFP4"), "nvfp4", False, "take x as it is"),
        (modelopt("W4A16_NVFP4"), "nvfp4", False, ""),
        (group(INT8, BY_TOKEN, format="int-quantized"), "int8_channel", True, ""),
        (preset("W8A8"), "int8_channel", True, ""),
        (group(INT8, format="pack-quantized"), "int8_channel", False, ""),
        (group(INT8, INT8 | {"strategy": "tensor"}), "int8_channel", True, "calibrated scales"),
        (group(INT8, BY_TOKEN | {"symmetric": False}), "int8_channel", False, "with zero points"),
        (group(INT8, BY_TOKEN | {"type": "float"}), "int8_channel", False, "in a type"),
    ],
    ids=range(11),
)
def test_each_scheme_and_what_it_does_with_x(llama, block, format_, rounds, words):
    done = llama(block)
    layers = [x.linear for x in done.model.layers if x.name != "lm_head"]
    assert {(x.quantization, x.quantize_inputs) for x in layers} == {(format_, rounds)}
    assert words in done.err and ("note:" in done.err) == bool(words) and "100%" in done.err


@pytest.mark.parametrize(
    ("block", "words"),
    [
        (group(INT8 | {"symmetric": False}), "int8 with zero points"),
        (group(INT8 | {"strategy": "group", "group_size": 128}), "int8 with scales by group"),
        (group(INT8, format="marlin-24"), "the marlin-24 layout"),
        (group(NVFP4, BY_TOKEN), "NVFP4 with x in 8 bits"),
        (group(NVFP4 | {"actorder": "group"}), "activation order"),
        (modelopt("NVFP4", pre_quant_scale=True), "NVFP4 with a `pre_quant_scale`"),
        (modelopt("W8A8_SQ_PER_CHANNEL"), "W8A8_SQ_PER_CHANNEL"),
    ],
    ids=range(7),
)
def test_a_scheme_that_we_cannot_honour_is_named(llama, block, words):
    done = llama(block)
    assert [*done.sizes] == ["lm_head"] and f"no layer can have ({words})" in done.err


def test_a_share_of_nvfp4_is_whole_runs(saved, command):
    sizes = SIZES | {"intermediate_size": 96}
    source = saved("LlamaForCausalLM", **sizes, quantization_config=modelopt("NVFP4"))
    done = command("import", source, "--tensor-parallel", 2)
    assert done.code and "a shard of 48 would cut through its packed runs of 32" in done.err
