"""Finds the MLPs whose gate can be fused, by running each with made-up layers.

Names do not tell: some models scale or clamp the gate, or put the up rows first.
"""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

from tuner.core.epilogue import Activation
from tuner.core.problem_fields import LEAST_LIMIT, MOST_LIMIT
from tuner.core.siblings import SIBLINGS

# Wide enough to meet any clamp, and close enough to tell the two forms of GELU apart.
POINTS, REACH, TOLERANCE = 2000, 300, 1e-5


class Gate(NamedTuple):
    activation: Activation
    limit: float = 0


def find_gates(model: Any) -> dict[str, Gate]:
    """Returns each gate by the path that `--fuse` gives its two matrices together."""
    import torch

    found = {}
    for path, module in model.named_modules():
        for firsts, union, last in _readings(_linears_in(torch, module)):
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


def has_halves(module: Any, name: str) -> bool:
    """Says whether that layer of an MLP has all rows of one kind, and then all of the other."""
    import torch

    for firsts, _, last in _readings(_linears_in(torch, module)):
        if firsts == (name,):
            gate, up = probes(torch)
            # Only then does reversing each half reverse what the last layer is given.
            pairs = (gate, up), (gate.flip(0), up.flip(0))
            got, other = (_between(torch, module, {name: torch.cat(x)}, last) for x in pairs)
            return got is not None and bool(torch.allclose(got.flip(0), other, atol=TOLERANCE))
    return False


def _linears_in(torch: Any, module: Any) -> dict[str, Any]:
    return {x: y for x, y in module.named_children() if isinstance(y, torch.nn.Linear)}


def _gate_of(torch: Any, module: Any, firsts: tuple[str, ...], last: str) -> Gate | None:
    gate, up = probes(torch)
    weights = (gate, up) if len(firsts) == 2 else (torch.cat([gate, up]),)
    got = _between(torch, module, dict(zip(firsts, weights, strict=True)), last)
    return None if got is None else gate_that_gives(torch, got, module)


def _between(torch: Any, module: Any, sums: dict[str, Any], last: str) -> Any:
    """Returns what the last layer is given if the first ones give those sums, or else None."""
    stand_in, seen = copy.copy(module), []
    stand_in._modules = dict(module._modules)
    for name, weight in sums.items():
        stand_in._modules[name] = torch.nn.Linear(1, len(weight), bias=False)
        stand_in._modules[name].weight.data = weight[:, None]
    stand_in._modules[last] = torch.nn.Linear(POINTS, 1)
    stand_in._modules[last].register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    try:
        stand_in.eval()(torch.ones(1, 1, 1))
        (got,) = (x.reshape(POINTS) for x in seen)
    except Exception:  # it is some other kind of module, with other arguments or parameters
        return None
    return got


def probes(torch: Any) -> tuple[Any, Any]:
    """Makes up products of the gate's rows, and of the up rows."""
    gate = torch.linspace(-1, 1, POINTS, dtype=torch.float32) ** 3 * REACH
    return gate, gate.roll(POINTS // 3) + 0.5


def gate_that_gives(torch: Any, got: Any, module: Any) -> Gate | None:
    """Returns the gate that turns the `probes` into `got`. Any limit is the module's."""
    (gate, up), functions = probes(torch), torch.nn.functional
    capped, bounded = gate.clamp(max=7), up.clamp(-7, 7)
    wanted = {
        Gate(Activation.SWIGLU): functions.silu(gate) * up,
        Gate(Activation.GEGLU): functions.gelu(gate, approximate="tanh") * up,
        Gate(Activation.CLAMPED_SWIGLU): capped * (1.702 * capped).sigmoid() * (bounded + 1),
    }
    for limit in vars(module).values():
        if type(limit) in (int, float) and LEAST_LIMIT <= limit <= MOST_LIMIT:
            limited = functions.silu(gate.clamp(max=limit)) * up.clamp(-limit, limit)
            wanted[Gate(Activation.SWIGLU, float(limit))] = limited
    slack = TOLERANCE * (gate.abs() + 1) * (up.abs() + 1)
    return next((x for x, y in wanted.items() if ((got - y).abs() <= slack).all()), None)


def squares_relu(torch: Any, activate: Any) -> bool:
    sums, _ = probes(torch)
    return bool(torch.allclose(activate(sums), sums.relu() ** 2))
