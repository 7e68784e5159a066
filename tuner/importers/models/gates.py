"""Finds the MLPs whose gate can be fused, by running each with made-up layers.

Names do not tell: some models scale or clamp the gate, or put the up rows first.
"""

import copy
from collections.abc import Iterator
from typing import Any

from tuner.core.epilogue import Activation
from tuner.core.siblings import SIBLINGS

# Wide enough to meet any clamp, and close enough to tell the two forms of GELU apart.
POINTS, REACH, TOLERANCE = 2000, 200, 1e-5


def find_gates(model: Any) -> dict[str, Activation]:
    """Returns each gate by the path that `--fuse` gives its two matrices together."""
    import torch

    found = {}
    for path, module in model.named_modules():
        linears = {x: y for x, y in module.named_children() if isinstance(y, torch.nn.Linear)}
        for firsts, union, last in _readings(linears):
            if gate := _gate_of(torch, module, firsts, last):
                found[f"{path}.{union}"] = gate
    return found


def _readings(linears: dict[str, Any]) -> Iterator[tuple[tuple[str, ...], str, str]]:
    """Yields the gate and up layers (or one with both), their joint name, and the last layer."""
    pairs = {names: union for names, union in SIBLINGS.items() if len(names) == 2}
    for firsts, union in (pairs | {(name,): name for name in linears}).items():
        if len(rest := linears.keys() - firsts) == 1 and len(linears) == len(firsts) + 1:
            (last,) = rest
            if sum(linears[x].out_features for x in firsts) == 2 * linears[last].in_features:
                yield firsts, union, last


def _gate_of(torch: Any, module: Any, firsts: tuple[str, ...], last: str) -> Activation | None:
    gate, up = probes(torch)
    weights = (gate, up) if len(firsts) == 2 else (torch.cat([gate, up]),)
    stand_in, seen = copy.copy(module), []
    stand_in._modules = dict(module._modules)
    for name, weight in zip(firsts, weights, strict=True):
        stand_in._modules[name] = torch.nn.Linear(1, len(weight), bias=False)
        stand_in._modules[name].weight.data = weight[:, None]
    stand_in._modules[last] = torch.nn.Linear(POINTS, 1)
    stand_in._modules[last].register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    try:
        stand_in.eval()(torch.ones(1, 1, 1))
        (got,) = (x.flatten() for x in seen)
        return gate_that_gives(torch, got)
    except Exception:  # it is some other kind of module, with other arguments or parameters
        return None


def probes(torch: Any) -> tuple[Any, Any]:
    """Makes up products of the gate's rows, and of the up rows."""
    gate = torch.linspace(-1, 1, POINTS, dtype=torch.float32) ** 3 * REACH
    return gate, gate.roll(POINTS // 3) + 0.5


def gate_that_gives(torch: Any, got: Any) -> Activation | None:
    """Returns the gate that turns the `probes` into `got`, if there is one."""
    gate, up = probes(torch)
    capped, bounded = gate.clamp(max=7), up.clamp(-7, 7)
    wanted = {
        Activation.SWIGLU: torch.nn.functional.silu(gate) * up,
        Activation.GEGLU: torch.nn.functional.gelu(gate, approximate="tanh") * up,
        Activation.CLAMPED_SWIGLU: capped * (1.702 * capped).sigmoid() * (bounded + 1),
    }
    slack = TOLERANCE * (gate.abs() + 1) * (up.abs() + 1)
    return next((x for x, y in wanted.items() if ((got - y).abs() <= slack).all()), None)
