"""Which entry of a quantisation block decides for a matrix, and which entries match nothing."""

import re
import time
from itertools import permutations

import pytest

from tests.cpp import need_extra
from tests.importers.blocks import AUTOROUND, E4M3, FP8, GPTQ, NVFP4, SIZES, compressed, int4
from tests.importers.small_models import torch
from tuner.importers.quantisation.entries import ListEntry
from tuner.importers.quantisation.lookup import Lookup
from tuner.importers.quantisation.names import StoredMatrix
from tuner.importers.weight import Weight

LLAMA, MIXTRAL, QWEN = "LlamaForCausalLM", "MixtralForCausalLM", "Qwen3MoeForCausalLM"
V4, LLAVA = "DeepseekV4ForCausalLM", "LlavaForConditionalGeneration"
DOWN = "model.layers.0.mlp.down_proj"


@pytest.fixture
def llama(saved, imported):
    sizes = SIZES | {"num_hidden_layers": 1}
    return lambda block: imported(saved(LLAMA, **sizes, quantization_config=block))


@pytest.mark.parametrize(
    "targets",
    [
        ("re:.*proj$", "re:.*down_proj$"),
        ("re:model.*", "re:.*mlp.*", "Linear"),
        ("re:.*", DOWN),
        ("Linear", "down_proj", "model.layers.0.mlp"),
    ],
    ids=range(4),
)
def test_overlapping_targets_go_as_compressed_tensors_resolves_them(llama, targets):
    library = need_extra("compressed_tensors.utils.match")
    first = library.match_targets(DOWN, torch.nn.Linear(1, 1), targets)[0]
    sizes = dict(zip(targets, (128, 32, 64), strict=False))
    for order in permutations(targets):
        done = llama(compressed(*((x, int4(sizes[x])) for x in order)))
        assert done.formats["mlp_down_proj"] == f"int4_g{sizes[first]}"


def test_the_later_group_has_a_shared_target_and_one_with_no_weights_spares(llama):
    found = llama(compressed(("Linear", int4(128)), ("Linear", int4(64)), (DOWN, None))).formats
    assert (found["mlp_up_proj"], found["mlp_down_proj"]) == ("int4_g64", "none")


def test_a_pattern_for_the_models_layers_does_not_reach_the_head(saved, imported):
    block = compressed((r"re:model\..*", E4M3), ignore=[])
    found = imported(saved(LLAVA, quantization_config=block)).formats
    assert (found["language_model_mlp_up_proj"], found["lm_head"]) == ("fp8_block", "none")


def test_the_first_rule_of_gptqmodel_holds_and_an_exclusion_goes_before_all(llama):
    rules = {"+:.*mlp": {"group_size": 32}, ".*up_proj": {"group_size": 64}, "-:.*down": {}}
    found = llama(GPTQ | {"dynamic": rules}).formats
    assert (found["mlp_up_proj"], found["mlp_down_proj"]) == ("int4_g32", "none")


def test_autorounds_names_go_before_its_patterns_and_may_take_the_head(llama):
    own = {r"mlp\.": {"group_size": 32}, DOWN: {"group_size": 64}, "lm_head": {"bits": 4}}
    block = AUTOROUND | {"extra_config": own, "block_name_to_quantize": "model.layers"}
    assert [*llama(block).formats.values()][-3:] == ["int4_g32", "int4_g64", "int4_g128"]


@pytest.mark.parametrize(
    ("block", "key", "entry"),
    [
        (compressed(("re:.*attn", E4M3), ("re:.*ffn", E4M3)), "targets", "re:.*ffn"),
        (compressed(("Linear", E4M3), ("LlamaRMSNorm", E4M3)), "targets", "LlamaRMSNorm"),
        (compressed(("Linear", E4M3), ignore=["mlp"]), "ignore", "mlp"),
        (FP8 | {"modules_to_not_convert": ["mtp", "norm", "x"]}, "modules_to_not_convert", "x"),
        (GPTQ | {"dynamic": {"-:down_proj": {}}}, "dynamic", "down_proj"),
        (GPTQ | {"extra_config": {"layers.7": {"bits": 8}}}, "extra_config", "layers.7"),
        (GPTQ | {"block_name_to_quantize": "layers,blocks"}, "block_name_to_quantize", "blocks"),
    ],
    ids=range(7),
)
def test_an_entry_that_matches_nothing_is_named(llama, block, key, entry):
    assert f"In `{key}`, these match nothing in the model: {entry}. If" in llama(block).err


def test_targets_may_have_vllms_names(saved, imported):
    groups = ("re:.*attn.*(fused_wqa_wkv|wo_b)$", E4M3), ("re:.*ffn.*(gate|up|down)_proj$", NVFP4)
    done = imported(saved(V4, quantization_config=compressed(*groups, ignore=[])))
    quantised = [name for name, x in done.formats.items() if x == "fp8_block"]
    assert quantised == ["self_attn_q_a_proj", "self_attn_kv_proj", "self_attn_o_b_proj"]
    assert {x.quantization for x in done.experts.values()} == {"nvfp4"}
    assert "match nothing" not in done.err


@pytest.mark.parametrize(
    ("target", "names"),
    [("re:.*qkv_proj", "q k v"), ("re:.*v_proj", "v"), ("re:.*up_proj", "up")],
)
def test_a_fused_name_counts_only_where_no_part_of_it_is_named(llama, target, names):
    found = llama(compressed((target, E4M3))).formats
    assert [x.split("_")[-2] for x in found if found[x] != "none"] == names.split()


def test_a_pattern_that_excludes_goes_by_the_checkpoints_names(saved, imported):
    block = compressed(("Linear", E4M3), ignore=[r"re:(?!.*block_sparse_moe\.experts)"])
    done = imported(saved(MIXTRAL, **SIZES, quantization_config=block))
    assert done.experts["mlp_experts"].quantization == "fp8_block"
    assert {*done.formats.values()} == {"none"}


@pytest.mark.parametrize(
    ("own", "mixed"),
    [
        ({"extra_config": {"model.layers.0.mlp.experts.5": {"bits": 8}}}, "8-bit weights and"),
        ({"extra_config": {"experts.15.down_proj": {"group_size": 32}}}, "int4_g128 and int4_g32"),
        ({"extra_config": {"experts.2.up_proj": {"sym": False}}}, "int4_g128 and int4_g128_zp"),
        ({"dynamic": {".*up_proj": {"group_size": 64}}}, "int4_g128 and int4_g64"),
        ({"modules_to_not_convert": ["experts.3"]}, "int4_g128 and plain weights"),
    ],
    ids=range(5),
)
def test_experts_that_differ_are_left_out(saved, imported, own, mixed):
    sizes = SIZES | {"moe_intermediate_size": 128, "num_hidden_layers": 1}
    done = imported(saved(QWEN, **sizes, quantization_config=GPTQ | own))
    assert not done.experts and f"(experts that mix {mixed}" in done.err


def test_only_the_layer_whose_stored_up_matrix_differs_is_left_out(saved, imported):
    own = {"model.layers.1.block_sparse_moe.experts.2.w3": {"bits": 8}}
    done = imported(saved(MIXTRAL, **SIZES, quantization_config=GPTQ | {"extra_config": own}))
    assert [x.count for x in done.model.layers if x.experts] == [1]


@pytest.mark.parametrize(
    "pattern",
    [
        r"layers\.1\.experts\.12\.",
        r"layers.1.experts.1.up",
        r"layers.1.*",
        r".*experts.1.",
        r"layers\.1\.?\d\.",
        r"layers\.2\.|.*experts\.3\.",
        r"(layers\.2\.)?.*experts\.(3|40)\.",
        r".*experts\.\d\d\.up",
        r".*experts\.[1-4]\.",
    ],
)
def test_the_index_finds_what_trying_every_name_finds(pattern):
    stack = Weight(path="", in_features=1, out_features=1, layout="out_in", bias=False, experts=120)
    names = [f"layers.{x}.experts.*.up" for x in range(13)]
    matrices = [StoredMatrix(stack, x, {x}) for x in names]
    (found,) = Lookup(matrices, []).find([ListEntry(f"re:{pattern}")]).values()
    wanted = [
        sum(1 << e for e in range(120) if re.match(pattern, x.replace("*", str(e)))) for x in names
    ]
    assert any(wanted) and [found.experts.get(x, 0) for x in matrices] == wanted


@pytest.mark.parametrize("key", ["extra_config", "dynamic"])
def test_an_entry_for_every_matrix_takes_time_in_proportion(saved, imported, key):
    def seconds(layers):
        paths = (
            f"model.layers.{x}.mlp.experts.{e}.{name}_proj"
            for x in range(layers)
            for e in range(128)
            for name in ("gate", "up", "down")
        )
        own = {re.escape(x) if key == "dynamic" else x: {"group_size": 32} for x in paths}
        sizes = SIZES | {"num_hidden_layers": layers, "num_local_experts": 128}
        source, start = (
            saved(QWEN, **sizes, quantization_config=GPTQ | {key: own}),
            time.process_time(),
        )
        done = imported(source)
        assert [x.count for x in done.model.layers if x.experts] == [layers]
        assert done.experts["mlp_experts"].quantization == "int4_g32"
        return time.process_time() - start

    # Growing with the square, it would take 64 times as long.
    assert 24 * seconds(6) > seconds(48)


@pytest.mark.parametrize(
    "own", [{"ignore": ["re:(.*.*)*x$"]}, {"extra_config": {"(.+)+!": {"bits": 8}}}]
)
def test_a_pattern_that_never_ends_is_refused(saved, command, monkeypatch, own):
    monkeypatch.setattr("tuner.importers.quantisation.lookup._SECONDS", 0.3)
    done = command("import", saved(LLAMA, quantization_config=GPTQ | own))
    assert done.code == 2 and f"in `{next(iter(own))}` takes too long to match" in done.err
