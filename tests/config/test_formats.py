"""The keys that say how weights are quantised."""

import pytest

from tuner import InputError
from tuner.cli.shapes import describe
from tuner.config import load_config
from tuner.results.subjects import read, spell


def load(tmp_path, keys, top=""):
    layer = {"in_features": 256, "out_features": 37, "tokens": 3} | keys
    (tmp_path / "model.yaml").write_text(f"{top}\nlayers: [{layer}]")
    return load_config(tmp_path / "model.yaml")


@pytest.mark.parametrize(
    ("keys", "name", "size"),
    [
        ({"quantization": "int4"}, "int4_g128", 37 * (128 + 4)),
        ({"quantization": "int4", "group_size": 32, "zero_points": True}, "int4_g32_zp", 37 * 152),
        ({"quantization": "int4", "group_size": "channel"}, "int4_channel", 37 * (128 + 2)),
        ({"quantization": "mxfp4"}, "mxfp4", 37 * (128 + 8)),
    ],
)
def test_a_format_is_listed_and_stored_as_it_was_given(tmp_path, keys, name, size):
    (call,) = load(tmp_path, keys).calls
    assert (call.problem.quantization, call.problem.weight_bytes) == (name, size)
    assert keys.items() <= describe(call).items()
    words, others = spell(call.problem)
    assert not others and read(words, others)[0] == call.problem


def test_a_layer_in_another_format_does_not_inherit_a_group(tmp_path):
    top = "quantization: int4\ngroup_size: 64"
    model = load(tmp_path, {"quantization": "none"}, top)
    assert not model.calls[0].problem.is_quantised and "group_size" in "".join(model.warnings)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (
            {"in_features": 192},
            "in_features: 192 inputs are not a multiple of 128, .*share a scale",
        ),
        ({"in_features": 48, "group_size": "channel"}, "multiple of 32, .*are packed together"),
        ({"group_size": 8}, "group_size: '8' is not a choice; use 32 or 64 or 128 or channel"),
        ({"group_size": 16}, "int4 takes 32, 64, 128, channel; nvfp4's is always 16"),
        ({"quantization": "mxfp4", "group_size": 32}, "group_size: is for `quantization: int4`"),
        ({"quantization": "none", "zero_points": True}, "zero_points: is for `quantization: int4`"),
        ({"quantize_inputs": True}, "quantize_inputs: is for .* an FP8 or int8 `quantization`"),
        ({"dtype": "fp8_e4m3"}, "dtype: int4 takes x in bf16 or fp16"),
        ({"dtype": "int4"}, "dtype: int4 is a format of weights; write `quantization: int4`"),
        ({"weight_layout": "in_out"}, "whose weights are `out_in`"),
    ],
)
def test_what_4_bits_cannot_be_is_named(tmp_path, keys, words):
    with pytest.raises(InputError, match=words):
        load(tmp_path, {"quantization": "int4"} | keys)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"quantization": "nvfp4", "in_features": 48}, "not a multiple of 32, .* packed together"),
        ({"quantization": "nvfp4", "quantize_inputs": True}, "quantize_inputs: is for"),
        ({"quantization": "int8_channel", "dtype": "int8"}, "takes x in bf16 or fp16, and may"),
        ({"gate_limit": 10}, "gate_limit: is for `epilogue: swiglu`"),
        ({"gate_limit": 10, "epilogue": "geglu"}, "gate_limit: is for `epilogue: swiglu`"),
        ({"gate_limit": -1, "epilogue": "swiglu"}, "gate_limit: must be from 1 to 255"),
        ({"gate_limit": 1e9, "epilogue": "swiglu"}, "gate_limit: must be from 1 to 255"),
        ({"swiglu_limit": 10}, "write `gate_limit`"),
        ({"epilogue": "relu2"}, "epilogue: relu2 is only for experts"),
    ],
)
def test_what_nvfp4_int8_and_limits_cannot_be_is_named(tmp_path, keys, words):
    with pytest.raises(InputError, match=words):
        load(tmp_path, {"out_features": 64} | keys)
