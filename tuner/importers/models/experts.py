"""Joins a model's stacked matrices into experts layers."""

import re
from dataclasses import replace
from typing import Any

from tuner.core.epilogue import GATES, Epilogue
from tuner.core.errors import FieldError
from tuner.importers.models.mixtures import UNREGISTERED, Mixture, mixture_of
from tuner.importers.weight import Weight

_ONE_OF_MANY = re.compile(r"(?<!shared_)experts\.(expert_)?\d+\.")
_SCALED_INPUTS = "Multiply x by the router's score first, and give weights of 1."
_KEYS = {"k": "hidden_size", "m": "intermediate_size"}


def joined(weights: list[Weight], model: Any) -> tuple[list[Weight], dict[str, list[str]]]:
    """Makes one weight of each experts layer, and lists by reason the stacks that stay apart."""
    found: dict[str, Weight | None] = {x.path: x for x in weights}
    stacks: dict[str, dict[str, Weight]] = {}
    apart: dict[str, list[str]] = {}
    for weight in weights:
        if weight.is_stack:
            module, _, name = weight.path.rpartition(".")
            stacks.setdefault(module, {})[name] = weight
        elif _ONE_OF_MANY.search(weight.path):
            apart.setdefault(UNREGISTERED, []).append(weight.path)
    for module, own in stacks.items():
        paths = [x.path for x in own.values()]
        if isinstance(mixture := mixture_of(model, module), str):
            apart.setdefault(mixture, []).extend(paths)
            continue
        known = {name: _with_known_rows(x, mixture) for name, x in own.items()}
        if isinstance(whole := _whole(mixture, module, known), str):
            apart.setdefault(whole, []).extend(paths)
            found |= {x.path: x for x in known.values()}
        else:
            found |= dict.fromkeys(paths) | {paths[0]: whole}
    return [x for x in found.values() if x], apart


def _with_known_rows(stack: Weight, mixture: Mixture) -> Weight:
    """The mixture's probe has shown the order of the rows."""
    shares = tuple(x._replace(is_guessed=False) for x in stack.sources)
    return replace(stack, shares=shares, alternates=mixture.alternates and "gate_up" in stack.path)


def _whole(mixture: Mixture, path: str, stacks: dict[str, Weight]) -> Weight | str:
    gate, limit = mixture.gate
    first = "gate_up_proj" if gate in GATES else "up_proj"
    if stacks.keys() != {first, "down_proj"}:
        return f"they are not just a {first} and a down_proj that can both be tuned"
    up, down = stacks[first], stacks["down_proj"]
    if len({(x.dtype, x.format.quantization, x.bias) for x in (up, down)}) > 1:
        return "their two products differ in format or bias"
    sizes = down.experts, down.out_features, Epilogue.of(False, gate).rows(down.in_features)
    if sizes != (up.experts, up.in_features, up.out_features):
        return "the sizes of their two products do not mirror each other"
    whole = replace(up, path=path, down=down, top_k=mixture.top_k, gate=gate, gate_limit=limit)
    if mixture.weights_inputs:
        whole = replace(whole, remark=f"{whole.remark} {_SCALED_INPUTS}".strip())
    try:
        whole.problem()
    except FieldError as error:
        return f"an entry would be refused ({_KEYS.get(error.field, error.field)}: {error.reason})"
    return whole


def has_seam_in_a_block(weight: Weight) -> bool:
    """Says whether a block of scales would hold the gate's last rows and the first up rows."""
    rows = weight.format.quantization.weight_grid.rows
    return bool(weight.top_k and weight.gate in GATES and weight.out_features // 2 % rows)
