"""Switches a PyTorch model's linear layers and experts to a generated table, and back."""

import warnings
from dataclasses import InitVar, dataclass, field
from types import ModuleType
from typing import Any

from tuner.core.errors import InputError
from tuner.pytorch.usage import Absent, Usage, ledger_of
from tuner.runtime.tables import load_once

_REPACKED = "AWQ's and GPTQ's loaders rearrange their tensors; give the checkpoint's to tuner.pack"


@dataclass(frozen=True)
class Switched:
    """What a switch did, by each module's name in the model."""

    layers: tuple[str, ...]
    left: dict[str, str]  # the layers that stay with PyTorch, and why
    calls: InitVar[Usage]
    _experts: tuple[str, ...] = field(default=(), repr=False, compare=False)  # among either

    def __post_init__(self, calls: Usage) -> None:
        vars(self)["_usage"] = calls  # not a field, so that `asdict` gives plain values

    @property
    def usage(self) -> Usage:
        """The calls of the table's layers, from the switch on."""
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
            others = f" and {len(names) - 1} more" if len(names) > 1 else ""
            lines.append(f"left {names[0] or 'the model'}{others}: {reason}")
        return "\n".join(lines)


def switch_linears(model: Any, module: ModuleType, *more: ModuleType) -> Switched:
    """Has the model's linear layers and experts run generated modules' plans, found by shape.

    Move the model to its GPU and type first. Its `state_dict` stays as it is.
    """
    tables = load_once(module, *more)
    restore_linears(model)
    from tuner.pytorch.switch import adapter, compressed, experts, modules, plain_linear, quantised

    switched, left, absent, dtypes = {}, {}, [], adapter.dtypes_of(model)
    hooked = compressed.under_other_hooks(model)
    mixtures = tuple(name for name, layer in model.named_modules() if experts.is_experts(layer))
    found: type | Absent | str | None
    for name, layer in model.named_modules():
        if name in mixtures:
            found = experts.switched_class(model, name, tables, dtypes)
        elif "qweight" in layer._buffers or "qweight" in layer._parameters:
            found = _REPACKED
        elif modules.is_linear(layer):
            found = quantised.switched_class(layer, tables, dtypes, layer in hooked)
            found = found or plain_linear.switched_class(layer, tables)
        else:
            continue
        if isinstance(found, Absent):
            left[name] = found.reason
            absent.append(found.problem)
        elif isinstance(found, str):
            left[name] = found
        else:
            _become(layer, found)
            switched[name] = layer
    linears = (x for name, x in switched.items() if name not in mixtures)
    compressed.remove_hooks(model, {*filter(adapter.is_adapted, linears)})
    notes = (
        [f"not counted: the calls of {len(left)} modules that were not switched"] if left else []
    )
    outcome = Switched(tuple(switched), left, Usage(ledger_of(tables), notes, absent), mixtures)
    if not switched:
        warnings.warn(str(outcome), stacklevel=2)
    return outcome


def restore_linears(model: Any) -> None:
    """Undoes `switch_linears`. CUDA graphs that were captured meanwhile stay valid."""
    if not hasattr(model, "named_modules"):
        raise InputError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    from tuner.pytorch.switch import adapter, compressed, modules

    for layer in model.modules():
        # This comes first, so that a layer with no memory to be restored in stays switched.
        if adapter.is_adapted(layer):
            adapter.restore(layer)
        if (plain := modules.plain_class(type(layer))) is not type(layer):
            _become(layer, plain)
        # A parametrisation or a sharding has since put a class of its own on top, and will one day
        # go back to that class's base.
        for kind in type(layer).__mro__:
            if (bases := tuple(map(modules.plain_class, kind.__bases__))) != kind.__bases__:
                kind.__bases__ = bases
    compressed.restore_hooks(model)


def _become(layer: Any, kind: type) -> None:
    layer.__class__ = kind
    # A compiled graph may check the class again only if the layer's dictionary has been written.
    vars(layer)["_changed"] = True
    del vars(layer)["_changed"]
