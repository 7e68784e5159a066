"""Small models of our own, read through the command."""

import json
from collections import Counter

import pytest

from tests.cpp import need_extra
from tuner.config import load_config

torch = need_extra("torch")
transformers = need_extra("transformers")

SIZES = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 8, "vocab_size": 200}
TOKEN_IDS = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 0}
GROUPED = SIZES | {"intermediate_size": 80, "num_key_value_heads": 2, "head_dim": 4}
EXPERTS = GROUPED | {"num_local_experts": 3, "num_experts_per_tok": 3}
MODELS = {
    "LlamaForCausalLM": GROUPED | {"tie_word_embeddings": True, "dtype": "bfloat16"},
    "Qwen2ForCausalLM": GROUPED,
    "Phi3ForCausalLM": GROUPED,
    "GPT2LMHeadModel": SIZES | {"vocab_size": 201},
    "FalconForCausalLM": SIZES,
    "BertForMaskedLM": SIZES | {"intermediate_size": 80},
    "MixtralForCausalLM": EXPERTS,
    "GptOssForCausalLM": EXPERTS,
    "T5ForConditionalGeneration": {
        "d_model": 48,
        "d_kv": 4,
        "d_ff": 80,
        "num_layers": 1,
        "vocab_size": 200,
    },
}


def config_of(architecture):
    kind = getattr(transformers, architecture).config_class
    return kind(architectures=[architecture], **TOKEN_IDS | MODELS[architecture])


@pytest.fixture
def saved(tmp_path):
    def save(architecture, **changes):
        path = tmp_path / "config.json"
        path.write_text(json.dumps(config_of(architecture).to_dict() | changes))
        return path

    return save


@pytest.fixture
def imported(command, tmp_path):
    def run(source, *flags):
        done = command("import", source, "-o", "model.yaml", "--force", *flags)
        assert done.code == 0, done.err
        done.model = load_config(tmp_path / "model.yaml")
        assert not done.model.warnings
        done.sizes = {
            x.name: (x.linear.in_features, x.linear.out_features) for x in done.model.layers
        }
        done.text = (tmp_path / "model.yaml").read_text()
        return done

    return run


def products_of(model):
    """(in, out, layout) of each product with a parameter in one forward pass."""
    from torch.utils._python_dispatch import TorchDispatchMode

    memory, seen = {x.untyped_storage().data_ptr() for x in model.parameters()}, Counter()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            weight = arguments[-1] if function.__name__.split(".")[0] in ("mm", "addmm") else None
            if weight is not None and weight.untyped_storage().data_ptr() in memory:
                seen[*weight.shape, "in_out" if weight.is_contiguous() else "out_in"] += 1
            return function(*arguments, **keywords or {})

    ids = torch.tensor([[5, 6, 7]])
    with torch.no_grad(), Watch():
        model(ids, **{"decoder_input_ids": ids} if model.config.is_encoder_decoder else {})
    return seen


@pytest.mark.parametrize("architecture", MODELS)
def test_the_layers_are_the_products_of_a_forward_pass(saved, imported, architecture):
    listed = Counter()
    for layer in imported(saved(architecture)).model.layers:
        x = layer.linear
        listed[x.in_features, x.out_features, x.weight_layout] += layer.count
    kind = getattr(transformers, architecture)
    assert listed == products_of(
        kind._from_config(config_of(architecture), experts_implementation="eager")
    )


@pytest.mark.parametrize(
    ("architecture", "biased"),
    [
        ("Qwen2ForCausalLM", "q_proj k_proj v_proj"),
        ("GPT2LMHeadModel", "c_attn c_proj c_fc c_proj"),
        ("MixtralForCausalLM", ""),
        ("GptOssForCausalLM", "q_proj k_proj v_proj o_proj router gate_up_proj down_proj"),
    ],
)
def test_biases(saved, imported, architecture, biased):
    names = [
        x.name for x in imported(saved(architecture)).model.layers if x.linear.epilogue.has_bias
    ]
    assert all(name.endswith(end) for name, end in zip(names, biased.split(), strict=True))


def test_options_and_defaults(saved, imported, tmp_path):
    plain = imported(saved("LlamaForCausalLM").parent)
    assert {x.problem.dtype for x in plain.model.calls} == {"bf16"}
    assert "# Shares the embedding's weights.\n  - {name: lm_head" in plain.text
    renamed = saved("LlamaForCausalLM").rename(tmp_path / "settings.log")
    chosen = imported(renamed, "--tokens", "1..8, 64", "--dtype", "torch.float8_e4m3fn").model
    assert [str(x.tokens) for x in chosen.layers[0].calls] == ["1..8", "64"]
    assert {x.problem.dtype for x in chosen.calls} == {"fp8_e4m3"}
    assert "states no type" in imported(saved("GPT2LMHeadModel")).err


@pytest.mark.parametrize(
    ("architecture", "flags", "sizes"),
    [
        ("LlamaForCausalLM", "--fuse", "48>48 32>48 48>160 80>48 48>200"),
        (
            "LlamaForCausalLM",
            "--tensor-parallel 2",
            "48>16 48>4 48>4 16>48 48>40 48>40 40>48 48>100",
        ),
        # With more GPUs than KV heads, each has a whole one.
        ("LlamaForCausalLM", "--tensor-parallel 8 --fuse", "48>12 4>48 48>20 10>48 48>25"),
        ("Phi3ForCausalLM", "--tensor-parallel 8", "4>48 48>12 48>20 10>48 48>25"),
        ("FalconForCausalLM", "--tensor-parallel 2", "48>36 24>48 48>96 96>48 48>100"),
        ("GPT2LMHeadModel", "--tensor-parallel 2 --fuse", "48>72 24>48 48>96 96>48 48>128"),
        ("BertForMaskedLM", "--tensor-parallel 2 --fuse", "48>72 24>48 48>40 40>48 48>48 48>100"),
        ("MixtralForCausalLM", "--tensor-parallel 2 --fuse", "48>24 16>48 48>3 48>80 40>48 48>100"),
        (
            "T5ForConditionalGeneration",
            "--fuse",
            "48>96 32>48 48>80 80>48 48>96 32>48 48>32 48>64 32>48 48>80 80>48 48>200",
        ),
    ],
)
def test_fusing_and_sharding(saved, imported, architecture, flags, sizes):
    found = imported(saved(architecture), *flags.split()).sizes.values()
    assert " ".join(f"{in_}>{out}" for in_, out in found) == sizes


def test_convolutions_are_named(imported, tmp_path):
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.ViTConfig(architectures=["ViTModel"], **sizes).save_pretrained(tmp_path)
    done = imported(tmp_path)
    assert "as convolutions: embeddings.patch_embeddings.projection" in done.err
    assert "# Left out, as convolutions" in done.text and len(done.sizes) == 7


def test_quantised_weights_are_left_out_unless_a_type_is_given(saved, imported):
    settings = {
        "quant_method": "awq",
        "modules_to_not_convert": ["gate"],
        "ignore": ["re:.*o_proj"],
    }
    source = saved("MixtralForCausalLM", quantization_config=settings)
    done = imported(source)
    assert [*done.sizes] == ["self_attn_o_proj", "mlp_gate", "lm_head"]
    assert "as quantised (awq): model.layers.*.self_attn.q_proj (2)" in done.err
    layers = imported(source, "--dtype", "fp8_e4m3").model.layers
    assert len(layers) == 8 and [x.name for x in layers if x.linear.dtype == "fp16"] == [
        *done.sizes
    ]
    settings["ignore"] = ["q_proj", "k_proj", "v_proj"]
    assert (
        "self_attn_qkv_proj"
        in imported(saved("MixtralForCausalLM", quantization_config=settings), "--fuse").sizes
    )


def test_what_cannot_run_or_was_guessed_is_said(saved, imported):
    done = imported(saved("GPT2LMHeadModel", architectures=None), "--dtype", "fp8_e4m3")
    assert "An H100 cannot run transformer.h.*.attn.c_attn" in done.err
    assert "GPT2LMHeadModel is a guess" in done.err


def test_a_block_of_unknown_parts_is_not_half_sharded(imported, tmp_path):
    transformers.MambaConfig(hidden_size=16, num_hidden_layers=1).save_pretrained(tmp_path)
    done = imported(tmp_path, "--tensor-parallel", 2)
    assert done.sizes["mixer_out_proj"] == (32, 16) and "Not sharded: backbone" in done.err


def test_code_beside_the_config_never_runs(saved, imported, command, tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    kernel = {"attn_implementation": "nobody/kernel", "_attn_implementation": "nobody/kernel"}
    assert len(imported(saved("LlamaForCausalLM", **own, **kernel).parent).sizes) == 8
    done = command("import", saved("LlamaForCausalLM", **own, model_type="own").parent)
    assert done.code == 2 and "never run" in done.err and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("changes", "flags", "reason"),
    [
        ({}, "--tensor-parallel 3", "has 8 heads, which 3 GPUs cannot share evenly"),
        ({"intermediate_size": 81}, "--tensor-parallel 2", "has 81 outputs"),
        ({}, "--tokens 1,024", "--tokens: 1,024 may be one number or two"),
        ({}, "--dtype fp4", "--dtype: 'fp4' is not a type"),
        ({}, "--top 3", "--top applies to a log"),
        ({"model_type": "unheard_of"}, "", "unheard_of"),
        ({"hidden_size": "wide"}, "", "hidden_size"),
        ({"num_hidden_layers": 10**9}, "", "the limit is 4096"),
        ({"vocab_size": -1}, "", "cannot build"),
    ],
)
def test_errors(saved, command, changes, flags, reason):
    done = command("import", saved("LlamaForCausalLM", **changes), *flags.split())
    assert (done.code, done.out) == (2, "") and reason in done.err
