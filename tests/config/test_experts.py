"""Experts entries, and the routing that they are tuned on."""

import json

import pytest

from tuner import InputError
from tuner.config import load_config
from tuner.results.subjects import read, spell

QWEN = {"experts": 128, "top_k": 8, "hidden_size": 2048, "intermediate_size": 768, "tokens": 1}


def write(tmp_path, layer, **top):
    (tmp_path / "model.yaml").write_text(json.dumps(top | {"layers": [layer]}))
    return tmp_path / "model.yaml"


def test_an_entry_is_one_problem_of_two_products(tmp_path, command):
    config = write(tmp_path, QWEN | {"quantization": "fp8_block"})
    (call,) = load_config(config).calls
    numbers = 8 * 3 * 2048 * 768
    assert (call.problem.flops, call.problem.weight_bytes) == (
        2 * numbers,
        numbers + numbers // 4096,
    )
    words, others = spell(call.problem)
    assert others == {"quantize_inputs": True} and read(words, others)[0] == call.problem
    listed = json.loads(command("shapes", config, "--json").out)
    keys = "m", "k", "n", "epilogue", "experts", "top_k"
    assert [tuple(x[key] for key in keys) for x in listed] == [
        (1536, 2048, 1, "swiglu", 128, 8),
        (2048, 768, 1, "none", 128, 8),
    ]


def test_a_block_that_gives_only_the_sizes_of_experts_is_still_a_block(tmp_path):
    block = {"hidden_size": 64, "intermediate_size": 128}
    assert len(load_config(write(tmp_path, block, heads=2, batch_size=1, seq_len=4)).layers) == 6


@pytest.mark.parametrize(
    ("keys", "top", "words"),
    [
        ({"top_k": 129}, {}, "top_k: .* from 1 to 32"),
        ({"top_k": 0}, {}, "top_k: .* from 1 to 32"),
        ({"experts": 4}, {}, "top_k: 8 is more than the 4 experts; .* give `total_experts`"),
        ({"total_experts": 64}, {}, "total_experts: .* from this GPU's 128 to 65536"),
        ({"total_experts": 0}, {}, "total_experts: .* from 1 to 65"),
        ({"experts": 2, "total_experts": 4}, {}, "top_k: 8 is more than the 4 on all GPUs"),
        ({"num_experts_per_tok": 8}, {}, "unknown key; write `top_k`"),
        ({"shared_experts": 1}, {}, "list shared experts as linear layers"),
        ({"hidden_size": 2052}, {}, "hidden_size: 2052 is not a multiple of 8"),
        (
            {"intermediate_size": 704, "quantization": "int4"},
            {},
            "intermediate_size: 704 .* of 128",
        ),
        ({"epilogue": "gelu"}, {}, "epilogue: experts need a gate"),
        ({"dtype": "fp32"}, {}, "dtype: experts take x in bf16 or fp16"),
        ({"out_dtype": "fp32"}, {}, "out_dtype: experts give the type that they take"),
        ({"weight_dtype": "fp8_e4m3"}, {}, "weight_dtype: is not for experts"),
        ({"passes": "all"}, {}, "passes: experts have only a forward pass"),
        ({"residual": True}, {}, "residual: does not apply to an experts layer, .* epilogue"),
        ({}, {"workspace": "64KiB"}, "16 tokens, which take 709KiB; raise `workspace`"),
    ],
)
def test_what_experts_cannot_be_is_named(tmp_path, keys, top, words):
    with pytest.raises(InputError, match=words):
        load_config(write(tmp_path, QWEN | keys, **top))


def test_the_workspace_that_the_error_names_is_enough(tmp_path):
    assert load_config(write(tmp_path, QWEN, workspace="709KiB")).calls


def test_a_gpu_with_some_of_the_experts_has_that_share_of_the_work(tmp_path, command):
    (whole,) = load_config(write(tmp_path, QWEN | {"tokens": 64})).calls
    config = write(tmp_path, QWEN | {"tokens": 64, "experts": 4, "total_experts": 128})
    p = load_config(config).calls[0].problem
    assert p.flops == whole.problem.flops / 32
    assert p.weight_bytes == pytest.approx(whole.problem.weight_bytes / 32, rel=0.01)
    words, others = spell(p)
    assert words.endswith("top 8 of 128 with 4 here") and read(words, others)[0] == p and not others
    listed = json.loads(command("shapes", config, "--json").out)
    assert [(x["experts"], x["total_experts"]) for x in listed] == [(4, 128)] * 2


def test_a_total_that_is_all_on_this_gpu_changes_nothing(tmp_path, command):
    plain = load_config(write(tmp_path, QWEN))
    assert load_config(config := write(tmp_path, QWEN | {"total_experts": 128})) == plain
    assert spell(plain.calls[0].problem) == ("fp16 TN 1536x1x2048 swiglu top 8 of 128", {})
    assert json.loads(command("shapes", config, "--json").out)[0]["total_experts"] == 128


def test_only_experts_take_a_total(tmp_path):
    linear = {"in_features": 64, "out_features": 64, "tokens": 1, "total_experts": 8}
    with pytest.raises(InputError, match="total_experts: does not apply to a linear layer"):
        load_config(write(tmp_path, linear))
