"""Modules that are not plain products, or that their model keeps in 16 bits."""

import pytest

from tests.importers.blocks import AWQ, E4M3, FP8, compressed
from tests.importers.small_models import torch
from tuner.importers.models.own_forward import groups_in_forward

V4, T5 = "DeepseekV4ForCausalLM", "T5ForConditionalGeneration"
COMPRESSOR = (
    *("compressor_kv_proj", "compressor_gate_proj", "compressor_indexer_kv_proj"),
    *("compressor_indexer_gate_proj", "compressor_indexer_scorer_weights_proj"),
)


@pytest.mark.parametrize(
    ("architecture", "kept"),
    [(V4, COMPRESSOR), ("DeepseekV32ForCausalLM", ("indexer_weights_proj",))],
)
def test_what_the_model_keeps_in_16_bits_is_not_quantised(saved, imported, architecture, kept):
    found = imported(saved(architecture, quantization_config=FP8)).formats
    attention = {x.removeprefix("self_attn_"): found[x] for x in found if "self_attn" in x}
    assert {x for x in attention if attention[x] != "fp8_block"} == {*kept}


def test_but_a_quantiser_with_lists_of_its_own_has_the_last_word(saved, imported):
    def last_matrices(block):
        done = imported(saved(T5, d_model=128, d_ff=128, quantization_config=block))
        return {x for name, x in done.formats.items() if name.endswith("_wo")}, done.err

    assert last_matrices(AWQ)[0] == {"none"}
    formats, said = last_matrices(compressed(("Linear", E4M3)))
    assert formats == {"fp8_block"} and "though the model's class keeps them in 16" in said


@pytest.mark.parametrize(
    ("beside", "inside", "format_"),
    [
        ({"expert_dtype": "fp4"}, {}, "mxfp4"),
        ({"expert_dtype": "fp4"}, {"moe_quant_algo": "NVFP4"}, "nvfp4"),
        ({}, {"store_dtype": "mxfp4"}, "mxfp4"),
        ({"expert_dtype": "int2"}, {}, None),
    ],
)
def test_fp4_experts_are_not_called_fp8(saved, imported, beside, inside, format_):
    done = imported(saved(V4, **beside, quantization_config=FP8 | inside))
    assert {x.quantization for x in done.experts.values()} == {format_} - {None}
    assert ("(INT2 experts, by `expert_dtype: int2`" in done.err) == (format_ is None)
    assert done.formats["mlp_shared_experts_up_proj"] == "fp8_block"


def test_a_grouped_linear_layer_is_a_batch(saved, imported):
    done = imported(saved(V4, dtype="bfloat16"), "--tokens", "1..8,64")
    (layer,) = (x for x in done.model.layers if x.name.startswith("self_attn_o_a_proj"))
    found = [(p.batch, p.m, p.n, p.k, p.ldb, p.stride_b) for p in (x.problem for x in layer.calls)]
    assert found == [(4, 128, n, 256, 1024, 256) for n in (1, 8, 64)]
    assert "starts with a batch of 4 products of 128x256" in done.err


def test_and_a_call_for_each_group_if_it_is_quantised(saved, imported):
    done = imported(saved(V4, quantization_config=FP8))
    (layer,) = (x for x in done.model.layers if x.name == "self_attn_o_a_proj")
    x = layer.linear
    assert (layer.count, x.in_features, x.out_features, x.ldx) == (4, 256, 128, 1024)
    assert x.quantization == "fp8_block"


def test_gpus_share_its_groups_and_the_heads_around_them_but_not_the_indexer(saved, imported):
    source = saved(V4, moe_intermediate_size=256, quantization_config=FP8)

    def shapes(*options):
        done = imported(source, *options)
        own = (x for x in done.model.layers if x.name.startswith("self_attn_"))
        return {x.name[10:]: (x.count, x.linear.in_features, x.linear.out_features) for x in own}

    whole, shared = shapes(), shapes("--tensor-parallel", "2")
    halved = {"q_b_proj": 2, "o_a_proj": 0, "o_b_proj": 1}
    assert "compressor_indexer_q_b_proj" in whole
    for name, sizes in whole.items():
        assert shared[name] == tuple(
            x // (1 + (halved.get(name) == i)) for i, x in enumerate(sizes)
        )


def grouped(layer, x):
    return x.view(-1, 3, 8).transpose(0, 1) @ layer.weight.view(3, 4, 8).mT


@pytest.mark.parametrize(
    ("forward", "groups"),
    [
        (lambda layer, x: x @ layer.weight.T + layer.bias, 1),
        (lambda layer, x: torch.nn.Linear.forward(layer, x).topk(2), 1),
        (grouped, 3),
        (lambda layer, x: x @ layer.weight.sign().T, None),
        (lambda layer, x: x.flip(-1) @ layer.weight.T, None),
        (lambda layer, x: x @ layer.weight[:6].T, None),
        (lambda layer, x: x @ layer.weight.view(8, 12), None),
        (lambda layer, x, mask: x @ layer.weight.T, None),
    ],
    ids=range(8),
)
def test_a_subclass_is_run_to_find_its_product(forward, groups):
    kind = type("Own", (torch.nn.Linear,), {"forward": forward})
    assert groups_in_forward(kind(8, 12, device="meta")) == groups


def test_a_subclass_with_an_unknown_product_is_left_out(saved, imported, monkeypatch):
    source = saved("FalconForCausalLM")
    assert "own `forward`. It starts with a plain product" in imported(source).err
    kind = "transformers.models.falcon.modeling_falcon.FalconLinear"
    monkeypatch.setattr(f"{kind}.forward", lambda layer, x: x @ layer.weight.sign().T)
    done = imported(source)
    assert [*done.sizes] == ["lm_head"] and "own `forward` is not a known product" in done.err
    # The head has 9,600 weights, and each of the two layers 23,616.
    assert "covers 16.8%" in done.err
