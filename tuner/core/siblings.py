"""Layers that read the same input, as their usual names tell."""

from tuner.core.names import identifier

# And the name of their union.
SIBLINGS = {
    ("q_proj", "k_proj", "v_proj"): "qkv_proj",
    ("query", "key", "value"): "qkv",
    ("q", "k", "v"): "qkv",
    ("q_lin", "k_lin", "v_lin"): "qkv_lin",
    ("wq", "wk", "wv"): "wqkv",
    ("q_a_proj", "kv_a_proj_with_mqa"): "qkv_a_proj",
    ("q_a_proj", "kv_proj"): "qkv_a_proj",
    ("kv_proj", "gate_proj"): "kv_gate_proj",
    ("in_proj_qkv", "in_proj_z"): "in_proj_qkvz",
    ("in_proj_b", "in_proj_a"): "in_proj_ba",
    ("gate_proj", "up_proj"): "gate_up_proj",
    ("gate", "up"): "gate_up",
    ("w1", "w3"): "w13",
    ("wi_0", "wi_1"): "wi",
}


def share_an_input(one: str, other: str) -> bool:
    """Whether the names differ only in their ends, and those are siblings'."""
    one, other = f"_{identifier(one)}", f"_{identifier(other)}"
    return one != other and any(
        one.endswith(f"_{mine}") and other == one.removesuffix(mine) + theirs
        for group in SIBLINGS
        for mine in group
        for theirs in group
    )
