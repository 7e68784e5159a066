"""Which matrices of a quantised model are quantised, and the types of the others."""

import json

import pytest

from tests.importers.small_models import config_of

LLAMA, LLAVA, MIXTRAL = "LlamaForCausalLM", "LlavaForConditionalGeneration", "MixtralForCausalLM"
# Blocks of a size that no layer can have, so its matrices are left out.
FP8 = {"quant_method": "fp8", "weight_block_size": [64, 64]}
MLP = "gate_proj up_proj down_proj"


def groups(*targets, ignore=("lm_head",), strategy="channel"):
    group = {"targets": targets, "weights": {"num_bits": 6, "strategy": strategy}}
    return {"quant_method": "compressed-tensors", "config_groups": {"g": group}, "ignore": ignore}


def plain(done):
    """The ends of the listed layers' names, but for the head."""
    names = (x for x in done.sizes if x != "lm_head")
    return " ".join(x.removeprefix("self_attn_").removeprefix("mlp_") for x in names)


def test_quantised_weights_are_left_out_unless_a_type_is_given(saved, imported):
    block = {"quant_method": "hqq", "modules_to_not_convert": ["gate"], "ignore": ["re:.*o_proj"]}
    source = saved(MIXTRAL, quantization_config=block)
    done = imported(source)
    assert [*done.sizes] == ["self_attn_o_proj", "mlp_gate", "lm_head"]
    assert (
        "as quantised in a format that no layer can have (hqq): model.layers.*.self_attn.q_proj (2)"
        in done.err
    )
    dtypes = imported(source, "--dtype", "fp8_e4m3").dtypes
    assert len(dtypes) == 8 and [x for x in dtypes if dtypes[x] == "fp16"] == [*done.sizes]


@pytest.mark.parametrize(
    ("spared", "fused"), [(["q_proj", "k_proj", "v_proj"], "qkv_proj"), (["q_proj"], "q_proj")]
)
def test_only_like_matrices_are_fused(saved, imported, spared, fused):
    source = saved(LLAMA, quantization_config=FP8 | {"ignored_layers": spared})
    assert plain(imported(source, "--fuse")) == fused


def test_a_block_in_the_text_config_spares_the_towers(saved, imported):
    block = groups("Linear", ignore=["re:.*self_attn.*", "re:.*lm_head"])
    spared = block | {"ignore": [*block["ignore"], "re:vision_tower.*", "re:multi_modal.*"]}
    top = imported(saved(LLAVA, quantization_config=spared))
    text = config_of(LLAVA).text_config.to_dict() | {"quantization_config": block}
    nested = imported(saved(LLAVA, text_config=text))
    assert nested.sizes == top.sizes and "config lies in text_config" in nested.err
    assert "vision_tower_mlp_fc1" in top.sizes and "language_model_mlp_up_proj" not in top.sizes


def test_a_block_in_another_part_is_for_that_part(saved, imported):
    vision = config_of(LLAVA).vision_config.to_dict() | {"quantization_config": FP8}
    kept = imported(saved(LLAVA, vision_config=vision)).sizes
    assert len(kept) == 10 and not any("vision_tower" in name for name in kept)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "hf_quant_config.json",
            {"quantization": {"quant_algo": "NVFP4_AWQ", "exclude_modules": ["mlp"]}},
        ),
        (
            "quantize_config.json",
            {"bits": 4, "dynamic": {"-:.*mlp": {}, "+:.*o_proj": {"bits": 8}}},
        ),
        ("quant_config.json", {"w_bit": 4, "modules_to_not_convert": ["mlp"]}),
    ],
)
def test_a_block_beside_the_config(saved, imported, tmp_path, name, content):
    (tmp_path / name).write_text(json.dumps(content), encoding="utf-8-sig")
    for source in (saved(LLAMA), tmp_path):
        done = imported(source)
        assert plain(done) == MLP and f"config lies in {name}" in done.err


def test_a_block_beside_a_config_on_the_hub(saved, imported, monkeypatch, tmp_path):
    def fetch(model, name, **_):
        if not (tmp_path / name).exists():
            raise OSError(f"{model} does not appear to have a file named {name}.")
        return tmp_path / name

    def fail(model, name, **_):
        if name != "config.json":
            raise OSError("timed out")
        return tmp_path / name

    saved(LLAMA)
    (tmp_path / "quantize_config.json").write_text('{"bits": 4}')
    monkeypatch.setattr("transformers.utils.cached_file", fetch)
    assert [*imported("acme/model").sizes] == ["lm_head"]
    monkeypatch.setattr("transformers.utils.cached_file", fail)
    assert "did not say if there is a hf_quant_config.json" in imported("acme/model").err


@pytest.mark.parametrize(
    "changes",
    [
        {"compression_config": groups("re:.*self_attn")},
        {"compression_config": {"quantization_config": groups("re:.*self_attn")}},
        {"quantization_config": FP8 | {"modules_to_not_convert": [r"model\.layers\.\d+\.mlp"]}},
        {"quantization_config": {"quant_method": "quark", "exclude": ["model.layers.*.mlp*"]}},
        {"quantization_config": {"quant_method": "hqq", "skip_modules": ["mlp"]}},
        {"quantization_config": groups("Linear", ignore=["re:.*(gate|up|down)_proj$", "lm_head"])},
        {"quantization_config": {"modules_in_block_to_quantize": [["self_attn"]]}},
        {"quantization_config": {"extra_config": {"mlp": {"bits": 16}, "o_proj": {"bits": 8}}}},
    ],
    ids=range(8),
)
def test_each_way_to_spare_the_mlp(saved, imported, changes):
    assert plain(imported(saved(LLAMA, **changes))) == MLP


def test_a_wildcard_ends_with_a_part_of_the_path(saved, imported):
    block = FP8 | {"ignored_layers": ["model.layers.1.*", "model.layers.*.mlp.gate"]}
    done = imported(saved(LLAMA, num_hidden_layers=12, quantization_config=block))
    assert len(done.sizes) == 8 and {x.count for x in done.model.layers} == {1}


@pytest.mark.parametrize(
    ("architecture", "names", "spared"),
    [
        (MIXTRAL, ["re:.*block_sparse_moe.experts.*w2"], "experts_down_proj gate"),
        (
            MIXTRAL,
            [f"model.layers.{x // 3}.mlp.experts.{x % 3}.down_proj" for x in range(6)],
            "experts_down_proj gate",
        ),
        (MIXTRAL, ["model.layers.0.block_sparse_moe.experts.0.w2"], "gate"),
        ("GptOssForCausalLM", [r"re:.*experts\.\d+\.down_proj"], "router experts_down_proj"),
        (LLAVA, ["re:language_model.model.layers.*o_proj"], "o_proj"),
        (LLAVA, ["re:model.layers.*o_proj"], "o_proj"),
    ],
    ids=range(6),
)
def test_a_list_may_have_the_checkpoints_names(saved, imported, architecture, names, spared):
    block = groups("Linear", ignore=[*names, "lm_head"])
    found = plain(imported(saved(architecture, quantization_config=block)))
    assert sorted(found.split()) == sorted(spared.split())


def test_a_group_takes_the_head_unless_it_is_ignored(saved, imported):
    done = imported(saved(LLAMA, quantization_config=groups("Linear", ignore=["re:.*mlp"])))
    assert plain(done) == MLP and "lm_head" not in done.sizes


@pytest.mark.parametrize(
    "block", [{"quant_method": "compressed-tensors", "kv_cache_scheme": {}}, {"quant_algo": None}]
)
def test_a_block_for_the_kv_cache_takes_no_weights(saved, imported, block):
    done = imported(saved(LLAMA, quantization_config=block))
    assert len(done.sizes) == 8 and "names no weights" in done.err


@pytest.mark.parametrize(
    ("architecture", "routers"),
    [
        ("Qwen3MoeForCausalLM", {"mlp_gate": (48, 16)}),
        ("Qwen2MoeForCausalLM", {"mlp_gate": (48, 16), "mlp_shared_expert_gate": (48, 1)}),
        ("Llama4ForCausalLM", {"feed_forward_router": (48, 3)}),
        (
            "JetMoeForCausalLM",
            {"mlp_router_layer": (48, 8), "self_attention_experts_router_layer": (48, 8)},
        ),
    ],
)
def test_routers_are_not_quantised(saved, imported, architecture, routers):
    source = saved(architecture, dtype="bfloat16", quantization_config=FP8)
    done = imported(source)
    assert done.sizes == routers | {"lm_head": (48, 200)} and "they are routers" in done.err
    dtypes = imported(source, "--dtype", "fp8_e4m3").dtypes
    assert {name for name in dtypes if dtypes[name] == "bf16"} == done.sizes.keys()


def test_dtype_is_for_all_where_the_model_states_none(saved, imported):
    source = saved("GptOssForCausalLM", quantization_config={"quant_method": "mxfp4"})
    assert plain(imported(source)) == "q_proj k_proj v_proj o_proj router"
    assert {*imported(source, "--dtype", "bf16").dtypes.values()} == {"bf16"}
    done = imported(source, "--dtype", "fp8_e4m3")
    assert done.dtypes["lm_head"] == "bf16" and "taken as bf16" in done.err


@pytest.mark.parametrize(("method", "dtype"), [("mxfp4", "bf16"), ("awq", "fp16")])
def test_a_model_that_states_no_type_gets_the_one_that_it_loads_in(saved, imported, method, dtype):
    block = {"quant_method": method, "bits": 4, "group_size": 32}
    done = imported(saved("GptOssForCausalLM", quantization_config=block))
    assert {*done.dtypes.values(), *(x.dtype for x in done.experts.values())} == {dtype}


@pytest.mark.parametrize(
    ("block", "reason"),
    [
        ("fp8", "quantization_config is not a mapping"),
        ({"ignore": 3}, "ignore is not a list of names"),
        ({"ignore": ["re:("]}, "'re:(' is not a pattern"),
        ({"config_groups": ["Linear"]}, "config_groups is not a mapping"),
    ],
)
def test_a_damaged_block(saved, command, block, reason):
    done = command("import", saved(LLAMA, quantization_config=block))
    assert done.code == 2 and reason in done.err
