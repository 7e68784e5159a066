"""Switches a PyTorch model's linear layers and experts to a generated table, and back."""

import warnings
from dataclasses import InitVar, dataclass, field
from types import ModuleType
from typing import Any

from tuner.core.errors import InputError
from tuner.pytorch.holder import Holder
from tuner.pytorch.usage import Absent, Usage, ledger_of
from tuner.runtime.tables import load_once

_REPACKED = "AWQ's and GPTQ's loaders rearrange their tensors; give the checkpoint's to tuner.pack"


@dataclass(frozen=True)
class Switched:
    """By each module's name in the model."""

    layers: tuple[str, ...]
    left: dict[str, str]  # the layers that stay with PyTorch, and why
    calls: InitVar[Usage]
    _experts: tuple[str, ...] = field(default=(), repr=False, compare=False)  # among either

    def __post_init__(self, calls: Usage) -> None:
        vars(self)["_usage"] = calls  # not a field, so that `asdict` gives plain values

    @property
    def usage(self) -> Usage:
        """Of the table's layers, from the switch on."""
        usage: Usage = vars(self)["_usage"]
        return usage

    def __str__(self) -> str:
        mixed = sum(name not in self.left for name in self._experts)
        linears = len(self.layers) + len(self.left) - len(self._experts)
        lines = [f"{len(self.layers) - mixed} of {linears} linear layers switched"]
        if self._experts:
            lines[0] += f", and {mixed} of {len(self._experts)} experts modules"
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.left.items():
            by_reason.setdefault(reason, []).append(name)
        for reason, names in by_reason.items():
            others = f" and {len(names) - 1} more" * (len(names) > 1)
            lines.append(f"left {names[0] or 'the model'}{others}: {reason}")
        return "\n".join(lines)


def switch_linears(model: Any, module: ModuleType, *more: ModuleType) -> Switched:
    """Has the model's linear layers and experts run generated modules' plans, found by shape.

    Move the model to its GPU and type first. Its `state_dict` stays as it is.
    """
    tables = load_once(module, *more)
    restore_linears(model)
    from tuner.pytorch import compressed, experts, layers, quantised

    switched, left, dtypes = {}, {}, quantised.dtypes_of(model)
    absent = []
    hooked = compressed.under_other_hooks(model)
    mixtures = tuple(name for name, layer in model.named_modules() if experts.is_experts(layer))
    for name, layer in model.named_modules():
        if name in mixtures:
            found = experts.switched_class(model, name, tables, dtypes)
        elif layers.is_awq_or_gptq(layer):
            found = _REPACKED
        elif not layers.is_linear(layer):
            continue
        elif isinstance(holder := quantised.holder_of(layer, layer in hooked), Holder):
            found = quantised.switched_class(layer, holder, tables, dtypes)
        else:
            found = holder or layers.switched_class(layer, tables)
        if isinstance(found, Absent):
            left[name] = found.reason
            absent.append(found.problem)
        elif isinstance(found, str):
            left[name] = found
        else:
            _become(layer, found)
            switched[name] = layer
    compressed.remove_hooks(model, {*filter(quantised.is_switched, switched.values())})
    notes = [f"not counted: the calls of {len(left)} modules that were not switched"] * bool(left)
    outcome = Switched(tuple(switched), left, Usage(ledger_of(tables), notes, absent), mixtures)
    if not switched:
        warnings.warn(str(outcome), stacklevel=2)
    return outcome


def restore_linears(model: Any) -> None:
    """Undoes `switch_linears`. CUDA graphs that were captured meanwhile stay valid."""
    if not hasattr(model, "named_modules"):
        raise InputError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    from tuner.pytorch import compressed, experts, layers, quantised

    for layer in model.modules():
        # First, so that a layer with no memory to be restored in stays switched.
        if quantised.is_switched(layer):
            quantised.restore(layer)
        elif experts.is_switched(layer):
            experts.restore(layer)
        if (plain := layers.plain_class(type(layer))) is not type(layer):
            _become(layer, plain)
        # A parametrisation or a sharding has since put a class of its own on top, and will one day
        # go back to that class's base.
        for kind in type(layer).__mro__:
            if (bases := tuple(map(layers.plain_class, kind.__bases__))) != kind.__bases__:
                kind.__bases__ = bases
    compressed.restore_hooks(model)


def _become(layer: Any, kind: type) -> None:
    layer.__class__ = kind
    # A compiled graph may check the class again only if the layer's dictionary has been written.
    vars(layer)["_changed"] = True
    del vars(layer)["_changed"]
