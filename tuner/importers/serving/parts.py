"""Tells a matrix's part in its block from its name, since transformers states none for many."""

import re
from collections.abc import Iterator
from enum import Enum

from tuner.importers.weight import Weight


class Part(Enum):
    """How each part's path ends."""

    QUERY = "q_proj|query|q|q_lin|wq|Wq|q_attn|q_b_proj|query_proj|project_q|linear_q"
    KEY = "k_proj|key|k|k_lin|wk|Wk|key_proj|project_k|linear_k"
    VALUE = "v_proj|value|v|v_lin|wv|Wv|value_proj|project_v|linear_v"
    QKV = "qkv_proj|query_key_value|qkv|c_attn|Wqkv|in_proj_weight"
    # These have rows for each query head: latent attention's keys and values, and gates.
    BY_HEAD = "kv_b_proj|b_proj|f_b_proj|g_b_proj|g_proj|gate_proj|output_gate"
    UP = (
        "gate_proj|up_proj|gate_up_proj|fc1|c_fc|fc_in|dense_h_to_4h|intermediate.dense|"
        "ffn|w1|w3|wi|wi_0|wi_1|Wi|lin1|linear_fc1|shared_mlp.input_linear"
    )
    OUT = (
        "o_proj|out_proj|o|wo|Wo|out_lin|c_proj|dense|proj|projection|projection_layer|output|"
        "attention_out|linear_out|o_b_proj"
    )
    DOWN = (
        "down_proj|fc2|c_proj|fc_out|dense_4h_to_h|output.dense|ffn_output|w2|wo|Wo|lin2|"
        "linear_fc2|shared_mlp.output_linear"
    )


IN_ATTENTION = Part.QUERY, Part.KEY, Part.VALUE, Part.QKV, Part.BY_HEAD, Part.OUT
_IN_MLP = Part.UP, Part.DOWN
# Sparse attention scores and compresses its keys on every GPU.
_ON_EVERY_GPU = re.compile(r"\.(indexer|compressor)\.")

Unit = dict[Part | None, Weight]


def placed(weights: list[Weight]) -> Iterator[tuple[Weight, Part | None, Unit]]:
    """Yields each with its part, and the other parts of its attention module or its MLP."""
    attentions = _unnamed_attentions(weights)
    places = [_place(weight, attentions) for weight in weights]
    units: dict[str, Unit] = {}
    modules: dict[str, Unit] = {}
    for weight, (name, part) in zip(weights, places, strict=True):
        units.setdefault(name, {})[part] = weight
        modules.setdefault(_parent_of(weight), {})[part] = weight
    for weight, (name, part) in zip(weights, places, strict=True):
        # A block may have several MLPs, such as shared experts beside the routed ones.
        unit = units[name] | modules[_parent_of(weight)]
        # The first matrices of a unit are cut by outputs only if its last is cut by inputs.
        starts, ends = {Part.QUERY, Part.QKV, Part.UP} & {*unit}, {Part.OUT, Part.DOWN} & {*unit}
        yield weight, part if starts and ends else None, unit


def _place(weight: Weight, attentions: set[str]) -> tuple[str, Part | None]:
    """Returns the attention module or the block that a weight belongs to, and its part there."""
    parent = _parent_of(weight)
    if attention := _attention_of(weight) or (parent if parent in attentions else ""):
        return attention, _part(weight, IN_ATTENTION)
    block = _block_of(weight)
    return block, _part(weight, _IN_MLP if block else ())


def _part(weight: Weight, parts: tuple[Part, ...]) -> Part | None:
    if weight.groups > 1 or weight.cut or weight.is_router or _ON_EVERY_GPU.search(weight.path):
        return None
    return next((x for x in parts if re.search(rf"\.({x.value})$", weight.path)), None)


def _unnamed_attentions(weights: list[Weight]) -> set[str]:
    """Under any name, a block's module is attention if it has heads, and q, k and v."""
    parts: dict[str, set[Part | None]] = {}
    for weight in (x for x in weights if x.heads and _block_of(x)):
        parts.setdefault(_parent_of(weight), set()).add(_part(weight, IN_ATTENTION))
    apart = {Part.QUERY, Part.KEY, Part.VALUE}
    return {parent for parent, own in parts.items() if Part.QKV in own or apart <= own}


def _parent_of(weight: Weight) -> str:
    return weight.path.rpartition(".")[0] + "."


def _attention_of(weight: Weight) -> str:
    """Returns the path of the outermost attention module around a weight, inside a block."""
    match = re.match(r".*\.\d+\..*?att(n|ention)[^.]*\.", weight.path, re.IGNORECASE)
    return match[0] if match else ""


def _block_of(weight: Weight) -> str:
    match = re.match(r".*[._]\d+\.", weight.path)
    return match[0] if match else ""
