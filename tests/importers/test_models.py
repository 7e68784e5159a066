"""Small models of our own, read through the command."""

import gzip
import json
from collections import Counter

import pytest

from tests.importers.small_models import MODELS, config_of, torch, transformers
from tuner.config import load_config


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
        if x := layer.linear:
            listed[x.in_features, x.out_features, x.weight_layout] += layer.count
        else:  # each token chooses every expert. An entry's weights are always `out_in`.
            layout = "in_out" if architecture == "GptOssForCausalLM" else "out_in"
            for p in layer.experts.problem(1).products:
                listed[p.k, p.m, layout] += layer.count * layer.experts.top_k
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
        ("GptOssForCausalLM", "q_proj k_proj v_proj o_proj router experts"),
    ],
)
def test_biases(saved, imported, architecture, biased):
    layers = imported(saved(architecture)).model.layers
    names = [x.name for x in layers if (x.linear or x.experts).epilogue.has_bias]
    assert all(name.endswith(end) for name, end in zip(names, biased.split(), strict=True))


@pytest.mark.parametrize(
    ("architecture", "changes", "flags", "fused"),
    [
        ("LlamaForCausalLM", {}, "", ["swiglu"]),
        ("LlamaForCausalLM", {"mlp_bias": True}, "--tensor-parallel 2", ["bias_swiglu"]),
        ("LlamaForCausalLM", {"hidden_act": "gelu_pytorch_tanh"}, "", ["geglu"]),
        ("LlamaForCausalLM", {"hidden_act": "gelu"}, "", []),
        ("LlamaForCausalLM", {}, "--dtype fp32", []),
        ("Phi3ForCausalLM", {}, "", ["swiglu"]),
        ("GPT2LMHeadModel", {}, "", []),
        ("GptOssForCausalLM", {}, "", []),
    ],
)
def test_a_gate_is_fused_only_where_the_model_computes_just_that(
    saved, imported, architecture, changes, flags, fused
):
    done = imported(saved(architecture, **changes), "--fuse-gates", *flags.split())
    epilogues = [x.linear.epilogue for x in done.model.layers if x.linear]
    assert [x for x in epilogues if x.is_gated] == fused
    assert ("No gate is fused" in done.err) == (not fused)
    assert done.sizes == imported(saved(architecture, **changes), "--fuse", *flags.split()).sizes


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
        ("LlamaForCausalLM", "--fuse", "48>48 32>48 48>160 80>48 48>256"),
        (
            "LlamaForCausalLM",
            "--tensor-parallel 2",
            "48>16 48>4 48>4 16>48 48>40 48>40 40>48 48>128",
        ),
        # With more GPUs than KV heads, each has a whole one.
        ("LlamaForCausalLM", "--tensor-parallel 8 --fuse", "48>12 4>48 48>20 10>48 48>32"),
        ("Phi3ForCausalLM", "--tensor-parallel 8", "4>48 48>12 48>20 10>48 48>32"),
        ("FalconForCausalLM", "--tensor-parallel 2", "48>36 24>48 48>96 96>48 48>128"),
        ("GPT2LMHeadModel", "--tensor-parallel 2 --fuse", "48>72 24>48 48>96 96>48 48>128"),
        ("BertForMaskedLM", "--tensor-parallel 2 --fuse", "48>72 24>48 48>40 40>48 48>48 48>128"),
        ("MixtralForCausalLM", "--tensor-parallel 2 --fuse", "48>24 16>48 48>3 48>128"),
        # Its linear attention has 16 heads of q and k, and 32 of v and z, each of 128.
        (
            "Qwen3_5ForCausalLM",
            "--tensor-parallel 2 --fuse",
            "2048>48 48>6144 48>32 48>80 40>48 48>40 16>48 48>128",
        ),
        (
            "T5ForConditionalGeneration",
            "--fuse",
            "48>96 32>48 48>80 80>48 48>96 32>48 48>32 48>64 32>48 48>80 80>48 48>256",
        ),
    ],
)
def test_fusing_and_sharding(saved, imported, architecture, flags, sizes):
    found = imported(saved(architecture), *flags.split()).sizes.values()
    assert " ".join(f"{in_}>{out}" for in_, out in found) == sizes


@pytest.mark.parametrize(("words", "gpus", "rows"), [(32002, 2, 16032), (32000, 4, 8000)])
def test_a_shared_vocabulary_is_padded_to_64_words(saved, imported, words, gpus, rows):
    source = saved("LlamaForCausalLM", vocab_size=words)
    assert imported(source, "--tensor-parallel", gpus).sizes["lm_head"] == (48, rows)
    assert imported(source).sizes["lm_head"] == (48, words)


def test_convolutions_are_named(imported, tmp_path):
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.ViTConfig(architectures=["ViTModel"], **sizes).save_pretrained(tmp_path)
    done = imported(tmp_path)
    assert "as convolutions: embeddings.patch_embeddings.projection" in done.err
    assert "# Left out, as convolutions" in done.text and len(done.sizes) == 7


def test_what_cannot_run_or_was_guessed_is_said(saved, imported):
    done = imported(saved("GPT2LMHeadModel", architectures=None), "--dtype", "fp8_e4m3")
    assert "An H100 cannot run transformer.h.*.attn.c_attn" in done.err
    assert "GPT2LMHeadModel is a guess" in done.err


def test_a_block_of_unknown_parts_is_not_half_sharded(imported, tmp_path):
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.RecurrentGemmaConfig(block_types=["recurrent"], **sizes).save_pretrained(tmp_path)
    done = imported(tmp_path, "--tensor-parallel", 2)
    assert done.sizes["temporal_block_linear_out"] == (32, 32) and "Not sharded: model" in done.err


@pytest.mark.parametrize(
    ("kind", "settings", "stem"),
    [
        ("NemotronHConfig", {"hybrid_override_pattern": "*-"}, "mixer"),
        ("RecurrentGemmaConfig", {"block_types": ["attention"]}, "temporal_block"),
    ],
)
def test_attention_is_sharded_under_any_name(imported, tmp_path, kind, settings, stem):
    sizes = {"hidden_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32}
    config = {"model_type": getattr(transformers, kind).model_type, "num_hidden_layers": 2}
    (tmp_path / "config.json").write_text(json.dumps(config | sizes | settings))
    found = imported(tmp_path, "--tensor-parallel", 2).sizes
    shares = [found[f"{stem}_{letter}_proj"] for letter in "qkvo"]
    assert shares == [(128, 64), (128, 32), (128, 32), (64, 128)]


@pytest.mark.parametrize("stated", ["acme_one", None])
def test_a_known_class_is_built_whatever_the_type(saved, imported, stated):
    own = {"model_type": stated, "auto_map": {"AutoConfig": "acme.AcmeConfig"}}
    done = imported(saved("LlamaForCausalLM", **own))
    assert done.sizes == imported(saved("LlamaForCausalLM")).sizes
    assert "built as the LlamaForCausalLM that it names" in done.err


def test_a_size_that_the_config_lacks_is_named(saved, imported):
    path = saved("LlamaForCausalLM")
    path.write_text(path.read_text().replace("intermediate_size", "ffn_size"))
    assert "does not state intermediate_size (11008)" in imported(path).err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark(saved, imported, encoding):
    path = saved("LlamaForCausalLM")
    plain = imported(path).text
    path.write_text(path.read_text(), encoding=encoding)
    assert imported(path).text == imported(path.parent).text == plain


def test_a_gzipped_config(saved, imported):
    path = saved("LlamaForCausalLM")
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert len(imported(path).sizes) == 8


@pytest.mark.parametrize("text", ['{"model_type": "lla', "[]", '{"a":' * 100_000], ids=range(3))
def test_a_config_that_is_no_json_object(command, tmp_path, text):
    (tmp_path / "config.json").write_text(text)
    done = command("import", tmp_path)
    assert done.code == 2 and "config.json is not" in done.err


@pytest.mark.parametrize(("flags", "last"), [((), 2000), (("--fuse",), 512)])
def test_an_engines_head_has_a_shorter_range(saved, command, tmp_path, flags, last):
    tokens = "--tokens", "1..2000,3000..3010", "-o", "model.yaml"
    assert command("import", saved("LlamaForCausalLM"), *tokens, *flags).code == 0
    *others, head = load_config(tmp_path / "model.yaml").layers
    assert [str(x.tokens) for x in head.calls] == [f"1..{last}", "3000..3010"]
    assert {x.calls[0].tokens.last for x in others} == {2000}


def test_code_beside_the_config_never_runs(saved, imported, command, tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    kernel = {"attn_implementation": "nobody/kernel", "_attn_implementation": "nobody/kernel"}
    assert len(imported(saved("LlamaForCausalLM", **own, **kernel).parent).sizes) == 8
    assert len(imported(saved("LlamaForCausalLM", **own, model_type="own").parent).sizes) == 8
    unknown = {"model_type": "own", "architectures": ["OwnForCausalLM"]}
    done = command("import", saved("LlamaForCausalLM", **own, **unknown).parent)
    assert done.code == 2 and "never run" in done.err and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("changes", "flags", "reason"),
    [
        ({}, "--tensor-parallel 3", "has 8 heads, which 3 GPUs cannot split evenly; try 2, 4, 8"),
        ({"intermediate_size": 81}, "--tensor-parallel 2", "has 81 outputs"),
        ({}, "--tokens 1,024", "--tokens: 1,024 may be one number or two"),
        ({}, "--dtype fp4", "--dtype: 'fp4' is not a type"),
        ({}, "--top 3", "--top applies to a log"),
        ({"model_type": "unheard_of", "architectures": []}, "", "unheard_of"),
        ({"model_type": None, "architectures": None}, "", "states no `model_type`"),
        ({"hidden_size": "wide"}, "", "hidden_size"),
        ({"num_hidden_layers": 10**9}, "", "the limit is 4096"),
        ({"vocab_size": -1}, "", "cannot build"),
    ],
)
def test_errors(saved, command, changes, flags, reason):
    done = command("import", saved("LlamaForCausalLM", **changes), *flags.split())
    assert (done.code, done.out) == (2, "") and reason in done.err
