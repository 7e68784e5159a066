"""A GPU must have just those rows of a unit's first matrices that feed its columns of the last.

The gradient shows which those are, with no knowledge of any model's order.
"""

import pytest

from tests.cpp import need_extra

torch, transformers = need_extra("torch"), need_extra("transformers")

from safetensors.torch import load_file  # noqa: E402

SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "vocab_size": 64}
SIZES |= {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 0}
GROUPED = {"num_key_value_heads": 2, "intermediate_size": 48}
DELTA = GROUPED | {"layer_types": ["linear_attention"], "head_dim": 8}
DELTA |= {"linear_num_key_heads": 2, "linear_num_value_heads": 4}
DELTA |= {"linear_key_head_dim": 4, "linear_value_head_dim": 8}
MAMBA = {"hybrid_override_pattern": "M", "mamba_num_heads": 4, "mamba_head_dim": 8, "n_groups": 2}
GEMMA = GROUPED | {"layer_types": ["full_attention"], "attention_k_eq_v": True, "head_dim": 8}
GEMMA |= {"global_head_dim": 16, "num_global_key_value_heads": 2, "hidden_size_per_layer_input": 0}
FUSED = "query_key_value", "dense"
CASES = [
    ("phi3", GROUPED, "qkv_proj", "o_proj"),
    ("phi3", GROUPED | {"num_key_value_heads": 1}, "qkv_proj", "o_proj"),
    ("phi3", GROUPED, "gate_up_proj", "down_proj"),
    ("gpt2", {}, "c_attn", "attn.c_proj"),
    ("gpt_bigcode", {"multi_query": True}, "c_attn", "attn.c_proj"),
    ("gpt_bigcode", {"multi_query": False}, "c_attn", "attn.c_proj"),
    ("falcon", {}, *FUSED),
    ("falcon", {"multi_query": False}, *FUSED),
    ("falcon", {"new_decoder_architecture": True, "num_kv_heads": 2}, *FUSED),
    ("bloom", {}, *FUSED),
    ("gpt_neox", {"intermediate_size": 48}, *FUSED),
    ("persimmon", {"intermediate_size": 48}, *FUSED),
    ("mpt", {}, "Wqkv", "out_proj"),
    ("qwen3_5_text", DELTA, "in_proj_qkv in_proj_z in_proj_a in_proj_b", "out_proj"),
    ("qwen3_next", DELTA | {"mlp_only_layers": [0]}, "in_proj_qkvz in_proj_ba", "out_proj"),
    ("nemotron_h", MAMBA | {"ssm_state_size": 4, "chunk_size": 4}, "in_proj", "out_proj"),
    ("lfm2", GROUPED | {"layer_types": ["conv"]}, "in_proj", "out_proj"),
    ("gemma4_text", GEMMA, "q_proj k_proj", "o_proj"),
]


def saved(folder, kind, settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES | settings)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for x in model.parameters():
        x.data.normal_(0, 0.3)
    model.save_pretrained(folder)
    return model


def by_rows(module, matrix):
    return matrix.T if type(module).__name__ == "Conv1D" else matrix


def places_of(rows, whole):
    return [int((whole == x).all(1).nonzero()) for x in rows]


@pytest.mark.parametrize(("kind", "settings", "firsts", "last"), CASES)
def test_a_gpu_has_the_rows_that_it_needs(command, tmp_path, kind, settings, firsts, last):
    model = saved(tmp_path / "model", kind, settings)
    done = command("pack", "model", "-o", "packed", "--tensor-parallel", 2)
    assert done.code == 0, done.err

    def find(end):
        return next(x for path, x in model.named_modules() if path.endswith(f".{end}"))

    seen, inputs = {}, []
    for name in firsts.split():
        find(name).register_forward_hook(lambda _, x, y, name=name: seen.update({name: y}))
    find(last).register_forward_pre_hook(lambda _, given: inputs.append(given[0]))
    model(torch.arange(2, 10)[None], use_cache=False)
    for rank in range(2):
        file = load_file(tmp_path / f"packed/rank-{rank}-of-2.safetensors")

        def matrices(name, file=file):
            (own,) = (
                x for key, x in file.items() if key.endswith(f"{name.replace('.', '_')}.0.weight")
            )
            return by_rows(find(name), own), by_rows(find(name), find(name).weight)

        columns = places_of(*(x.T for x in matrices(last)))
        assert 2 * len(columns) == inputs[0].shape[-1]
        for name, output in seen.items():
            loss = inputs[0][..., columns].square().sum()
            (gradient,) = torch.autograd.grad(loss, output, retain_graph=True)
            needed = gradient.flatten(0, -2).any(0).nonzero().flatten().tolist()
            assert places_of(*matrices(name)) == needed, name


def test_keys_that_are_the_values_too_are_fused_twice(command, tmp_path):
    attention = saved(tmp_path / "model", "gemma4_text", GEMMA).model.layers[0].self_attn
    assert command("pack", "model", "-o", "packed", "--fuse", "--tensor-parallel", 4).code == 0
    fused = load_file(tmp_path / "packed/rank-2-of-4.safetensors")["self_attn_qkv_proj.0.weight"]
    keys = attention.k_proj.weight[16:]
    assert torch.equal(fused, torch.cat([attention.q_proj.weight[32:48], keys, keys]))


def test_rows_in_an_unknown_order_are_not_cut(command, tmp_path):
    saved(tmp_path / "model", "codegen", {"rotary_dim": 4})
    done = command("pack", "model", "-o", "packed", "--tensor-parallel", 2)
    assert done.code == 2 and "cannot cut transformer.h.*.attn.qkv_proj" in done.err
    assert command("pack", "model", "-o", "packed").code == 0
