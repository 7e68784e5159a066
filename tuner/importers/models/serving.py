"""Reshapes a model's matrices as serving engines do: sharded over GPUs, and fused.

transformers states no plan for many models, so a matrix's part is told from its name.
"""

import math
import re
from contextlib import suppress
from dataclasses import replace
from enum import Enum

from tuner.core.errors import InputError
from tuner.core.siblings import SIBLINGS
from tuner.importers.weight import Weight, pattern

# vLLM pads a vocabulary to a multiple of this, even if the GPUs could share it as it is.
VOCABULARY_STEP = 64
MOST_GPUS = 64  # that an error suggests


class Part(Enum):
    """How each part's path ends."""

    # All that goes into linear attention is cut by heads too.
    QUERY = (
        "q_proj|query|q|q_lin|wq|Wq|q_attn|q_b_proj|kv_b_proj|query_proj|project_q|linear_q|"
        "in_proj_qkvz|in_proj_qkv|in_proj_z|in_proj_ba|in_proj_b|in_proj_a"
    )
    KEY = "k_proj|key|k|k_lin|wk|Wk|key_proj|project_k|linear_k"
    VALUE = "v_proj|value|v|v_lin|wv|Wv|value_proj|project_v|linear_v"
    QKV = "qkv_proj|query_key_value|qkv|c_attn|Wqkv|in_proj_weight"
    UP = (
        "gate_proj|up_proj|gate_up_proj|fc1|c_fc|fc_in|dense_h_to_4h|intermediate.dense|"
        "ffn|w1|w3|wi|wi_0|wi_1|Wi|lin1|linear_fc1"
    )
    OUT = (
        "o_proj|out_proj|o|wo|Wo|out_lin|c_proj|dense|proj|projection|projection_layer|output|"
        "attention_out|linear_out|o_b_proj"
    )
    DOWN = (
        "down_proj|fc2|c_proj|fc_out|dense_4h_to_h|output.dense|ffn_output|w2|wo|Wo|lin2|linear_fc2"
    )


_IN_ATTENTION = Part.QUERY, Part.KEY, Part.VALUE, Part.QKV, Part.OUT
_IN_MLP = Part.UP, Part.DOWN
WHOLE = "Whole on every GPU."

# There the queries come from another sequence than the keys and values.
_CROSS_ATTENTION = re.compile(r"cross_?att|encoder_(decoder_)?att|encdecattention", re.IGNORECASE)


def fuse(weights: list[Weight]) -> list[Weight]:
    by_path = {weight.path: weight for weight in weights}
    fused: dict[str, Weight | None] = {**by_path}
    for weight in weights:
        parent, _, name = weight.path.rpartition(".")
        for names, union in SIBLINGS.items():
            if len(names) == 3 and _CROSS_ATTENTION.search(parent):
                names, union = names[1:], union.replace("q", "")
            group = [by_path[path] for x in names if (path := f"{parent}.{x}") in by_path]
            kinds = {(x.in_features, x.layout, x.experts, x.quantised, x.format) for x in group}
            # A block of scales cannot be part one matrix and part the next.
            whole = not any(
                x.out_features % x.format.quantization.weight_grid.rows for x in group[:-1]
            )
            alike = len(kinds) == 1 and all(x.groups == 1 for x in group)
            if name == names[0] and len(group) == len(names) and alike and whole:
                fused |= dict.fromkeys(x.path for x in group)
                fused[weight.path] = replace(
                    weight,
                    path=f"{parent}.{union}",
                    out_features=sum(x.out_features for x in group),
                    bias=any(x.bias for x in group),
                    remark=group[-1].remark,
                )
    return [weight for weight in fused.values() if weight]


def pad_head(w: Weight, gpus: int = 1) -> Weight:
    step = math.lcm(VOCABULARY_STEP, gpus)
    if not (w.is_head and w.out_features % step):
        return w
    padded = math.ceil(w.out_features / step) * step
    remark = f"{w.remark} Padded from {w.out_features} to {padded} rows.".strip()
    return replace(w, out_features=padded, remark=remark)


def shard(weights: list[Weight], gpus: int) -> list[Weight]:
    """Returns one GPU's share of each. A matrix of unknown part stays whole, and says so."""
    attentions = _unnamed_attentions(weights)
    places = [_place(weight, attentions) for weight in weights]
    units: dict[str, dict[Part | None, Weight]] = {}
    for weight, (unit, part) in zip(weights, places, strict=True):
        units.setdefault(unit, {})[part] = weight

    def shares(n: int) -> list[Weight]:
        pairs = zip(weights, places, strict=True)
        return [_in_whole_blocks(x, _share(x, part, units[unit], n)) for x, (unit, part) in pairs]

    try:
        return shares(gpus)
    except InputError as error:
        working = []
        for other in range(2, MOST_GPUS + 1):
            with suppress(InputError):
                shares(other)
                working.append(str(other))
        hint = f"try {', '.join(working)}" if working else "no count above 1 fits"
        raise InputError(f"{error}; {hint}") from error


def _in_whole_blocks(whole: Weight, share: Weight) -> Weight:
    quantization = whole.format.quantization
    rows, depth, _ = quantization.weight_grid
    kind = "groups" if depth == quantization.k_multiple else "packed runs"
    kind = "scales' blocks" if quantization.is_fp8 else kind
    cuts = (
        (whole.out_features, share.out_features, rows),
        (whole.in_features, share.in_features, whole.format.input_multiple),
    )
    for total, own, block in cuts:
        if own != total and own % block:
            reason = f"a share of {own} would cut through its {kind} of {block}"
            raise InputError(f"--tensor-parallel: in {pattern(whole.path)}, {reason}")
    return share


def _share(w: Weight, part: Part | None, unit: dict[Part | None, Weight], gpus: int) -> Weight:
    def divided(total: int, what: str) -> int:
        if total % gpus:
            reason = f"{pattern(w.path)} has {total} {what}, which {gpus} GPUs cannot share evenly"
            raise InputError(f"--tensor-parallel: {reason}")
        return total // gpus

    def remarked(remark: str, out: int) -> Weight:
        return replace(w, out_features=out, remark=f"{w.remark} {remark}".strip())

    w = pad_head(w, gpus)
    # Each group of this projection is for some of the heads.
    if w.path.endswith(".o_a_proj") and w.groups > 1:
        return replace(w, groups=divided(w.groups, "groups"))
    # The first matrices of a unit are cut by outputs only if its last is cut by inputs.
    starts, ends = {Part.QUERY, Part.QKV, Part.UP} & {*unit}, {Part.OUT, Part.DOWN} & {*unit}
    part = Part.UP if w.is_head else part if starts and ends else None
    if part in _IN_ATTENTION and w.heads:
        divided(w.heads, "heads")
    if part in (Part.OUT, Part.DOWN):
        return replace(w, in_features=divided(w.in_features, "inputs"))
    if part in (Part.UP, Part.QUERY):
        return replace(w, out_features=divided(w.out_features, "outputs"))
    if not part or not (counts := _head_counts(unit)):
        return remarked(WHOLE, w.out_features)

    heads, kv_heads = counts
    repeated = kv_heads < gpus and gpus % kv_heads == 0
    own = 1 if repeated else divided(kv_heads, "KV heads")
    if part is Part.QKV and Part.QUERY not in unit:
        out = w.out_features // (heads + 2 * kv_heads) * (heads // gpus + 2 * own)
    else:
        out = w.out_features // kv_heads * own
    remark = f"Each KV head is repeated on {gpus // kv_heads} GPUs."
    return remarked(remark if repeated else "", out)


def _head_counts(attention: dict[Part | None, Weight]) -> tuple[int, int] | None:
    """Reads the counts of query and KV heads from shapes, since configs state them in many ways."""
    output, values = attention.get(Part.OUT), attention.get(Part.VALUE) or attention.get(Part.QKV)
    if not (output and values and output.heads) or output.in_features % output.heads:
        return None
    width, size = values.out_features, output.in_features // output.heads
    if Part.VALUE not in attention:
        width = (width if Part.QUERY in attention else width - output.in_features) // 2
    return (output.heads, width // size) if width > 0 and width % size == 0 else None


def _place(weight: Weight, attentions: set[str]) -> tuple[str, Part | None]:
    """Returns the attention module or the block that a weight belongs to, and its part there."""
    parent = _parent_of(weight)
    if attention := _attention_of(weight) or (parent if parent in attentions else ""):
        return attention, _part(weight, _IN_ATTENTION)
    block = _block_of(weight)
    return block, _part(weight, _IN_MLP if block else ())


def _part(weight: Weight, parts: tuple[Part, ...]) -> Part | None:
    # Sparse attention's indexer scores every head on every GPU.
    if weight.groups > 1 or ".indexer." in weight.path:
        return None
    return next((x for x in parts if re.search(rf"\.({x.value})$", weight.path)), None)


def _unnamed_attentions(weights: list[Weight]) -> set[str]:
    """Under any name, a block's module is attention if it has heads, and q, k and v."""
    parts: dict[str, set[Part | None]] = {}
    for weight in (x for x in weights if x.heads and _block_of(x)):
        parts.setdefault(_parent_of(weight), set()).add(_part(weight, _IN_ATTENTION))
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
