"""Joins the matrices that read the same input."""

import re
from collections.abc import Iterator
from dataclasses import replace

from tuner.core.siblings import SIBLINGS
from tuner.importers.stored_formats import StoredFormat
from tuner.importers.weight import Weight

# There the queries come from another sequence than the keys and values.
_CROSS_ATTENTION = re.compile(r"cross_?att|encoder_(decoder_)?att|encdecattention", re.IGNORECASE)
_KEYS_AS_VALUES = "It has no `v_proj`, so the keys' rows come twice, as in vLLM."
# vLLM joins these too: Kimi's linear attention, and sparse attention's indexer.
_IN_16_BITS = "wk_weights_proj"
_UNIONS = {
    ("q_proj", "k_proj", "v_proj", "b_proj", "forget_gate.f_a_proj"): "in_proj_qkvbf",
    ("wk", "weights_proj"): _IN_16_BITS,
} | SIBLINGS


def fuse(weights: list[Weight]) -> list[Weight]:
    by_path = {weight.path: weight for weight in weights}
    fused: dict[str, Weight | None] = {**by_path}
    for weight in weights:
        joinable = (x for x in _groups_from(weight, by_path) if _can_join(x[0]))
        if found := next(joinable, None):
            group, union = found
            twice = _KEYS_AS_VALUES if group[-1] is group[-2] else ""
            fused |= dict.fromkeys(x.path for x in group)
            fused[weight.path] = replace(
                group[0],
                path=f"{weight.path.rpartition('.')[0]}.{union}",
                out_features=sum(x.out_features for x in group),
                bias=any(x.bias for x in group),
                remark=f"{group[-1].remark if len(group) <= 3 else ''} {twice}".strip(),
                shares=tuple(source for x in group for source in x.sources),
            )
    return [weight for weight in fused.values() if weight]


def _widened(w: Weight) -> Weight:
    return replace(w, quantised=False, format=StoredFormat()) if w.is_tunable else w


def _groups_from(first: Weight, by_path: dict[str, Weight]) -> Iterator[tuple[list[Weight], str]]:
    """Yields the siblings that start with that matrix, and the name of their union."""
    parent, _, name = first.path.rpartition(".")
    for names, union in _UNIONS.items():
        if len(names) == 3 and _CROSS_ATTENTION.search(parent):
            names, union = names[1:], union.replace("q", "")
        if name != names[0]:
            continue
        paths = [f"{parent}.{x}" for x in names]
        if first.has_keys_as_values and len(paths) == 3:
            paths[2] = paths[1]
        if all(x in by_path for x in paths):
            group = [by_path[x] for x in paths]
            yield [*map(_widened, group)] if union == _IN_16_BITS else group, union


def _can_join(group: list[Weight]) -> bool:
    kinds = {(x.in_features, x.layout, x.experts, x.quantised, x.format) for x in group}
    # A block of scales cannot be part one matrix and part the next.
    whole = not any(x.out_features % x.format.quantization.weight_grid.rows for x in group[:-1])
    return len(kinds) == 1 and whole and all(x.groups == 1 for x in group)
