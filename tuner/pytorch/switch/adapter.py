"""A weight adapter keeps a module's tensors as a call needs them, and shows all else the originals.

What has to be rearranged is held only in our order, as buffers that no `state_dict` has. The
module's own parameters are None meanwhile, so that nothing can read one order as the other.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch

from tuner.core.errors import InputError
from tuner.core.weight_format import WeightFormat
from tuner.pytorch.switch import fp8_scales, modules
from tuner.pytorch.switch.layers import AdaptedLayer, captured
from tuner.pytorch.switch.obstacles import PLAIN

OURS, EMPTY = "_our_", "_empty_"  # how the names of our buffers and of empty stand-ins begin
HALVES = torch.bfloat16, torch.float16
Tensors = dict[str, Any]
_kept: WeakKeyDictionary[Any, list[Any]] = WeakKeyDictionary()  # for CUDA graphs, by module


class WeightAdapter:
    replaced: Sequence[str] = ()  # the parameters that are None while ours are held

    def ours(self, module: Any) -> Tensors:
        """Returns our buffers, made from the `replaced` parameters. May raise `InputError`."""
        return {}

    def theirs(self, buffers: Tensors, parameters: Tensors) -> Tensors:
        """Returns the `replaced` parameters, made anew from our buffers."""
        return {}

    def hold(self, module: Any, ours: Tensors) -> None:
        for name, tensor in ours.items():
            module.register_buffer(name, tensor, persistent=False)
        self.vacate(module)

    def vacate(self, module: Any) -> None:
        """Drops the `replaced` parameters, but not their places."""
        module._parameters.update({x: None for x in self.replaced if x in module._parameters})

    def check_vacant(self, module: Any) -> None:
        """Refuses a new parameter in place of a replaced one, since no call would see it."""
        for name in self.replaced:
            if module._parameters.get(name) is not None:
                raise InputError(f"{name} was assigned after the switch; switch the model again")


class Switch(NamedTuple):
    """What a module with an adapter keeps as its `_switch`."""

    adapter: Any
    layer: AdaptedLayer
    originals: dict[str, Any]  # the attributes that restoring gives back


def is_adapted(module: Any) -> bool:
    return "_switch" in vars(module)


def dtypes_of(model: Any) -> list[Any]:
    """Returns the types that x may have. Most quantised layers do not tell, but a model does."""
    own = {parameter.dtype for parameter in model.parameters()}
    return [x for x in HALVES if x in own] or [*HALVES]


def stand_ins(parameters: Tensors) -> Tensors:
    return {name: x for name, x in parameters.items() if name.startswith(EMPTY)}


def dequantised(format_: WeightFormat, weight: Any, scales: Any, zeros: Any) -> Any:
    """Returns one matrix in fp32. That is slow, but a product with it has a gradient."""
    if format_.is_fp8:
        scales = fp8_scales.in_fp32(scales, math.prod(format_.weight_grid.shape(*weight.shape)))
    return format_.dequantise(weight.detach(), scales.to(weight.device), zeros)


def restore(module: Any) -> None:
    """Gives a module its own tensors and attributes back, but not its class."""
    parameters = (x.detach() for x in module._parameters.values() if type(x) in PLAIN)
    own = [*parameters, *(x for x in module._buffers.values() if type(x) in PLAIN)]
    # A graph that has captured the module still reads our tensors.
    if addresses := captured.intersection(x.data_ptr() for x in own):
        captured.difference_update(addresses)
        _kept.setdefault(module, []).append(own)
    fp8_scales.restore(module)
    module.__dict__ = _plain_state(vars(module))


def subclass(plain: Any, **members: Any) -> type:
    """Returns a class that saves, loads and copies as the plain one does."""

    def save(self: Any, *arguments: Any) -> None:
        twin: Any = object.__new__(plain)
        twin.__dict__ = _plain_state(vars(self))
        twin._save_to_state_dict(*arguments)

    def load(self: Any, *arguments: Any) -> None:
        """Loads in place, so that a captured graph sees what was loaded."""
        adapter, parameters = self._switch.adapter, self._parameters
        adapter.check_vacant(self)
        parameters.update(adapter.theirs(self._buffers, parameters))
        empty = {name: parameters.pop(name) for name in stand_ins(parameters)}
        try:
            with fp8_scales.loading(self):
                plain._load_from_state_dict(self, *arguments)
            with torch.inference_mode():
                for name, tensor in adapter.ours(self).items():
                    self._buffers[name].copy_(tensor)
        finally:
            parameters.update(empty)
            adapter.vacate(self)

    members |= {"_save_to_state_dict": save, "_load_from_state_dict": load}
    return modules.subclass(plain, _plain_state, **members)


def _plain_state(state: dict[str, Any]) -> dict[str, Any]:
    """Returns a module's dictionary as its plain class needs it. The one given stays as it is."""
    state = fp8_scales.plain_state(state)
    switch, buffers, parameters = state.pop("_switch"), state["_buffers"], state["_parameters"]
    ours = {name for name in buffers if name.startswith(OURS)}
    theirs = switch.adapter.theirs(buffers, parameters)
    # A parameter that was assigned meanwhile stays.
    parameters |= {name: x for name, x in theirs.items() if parameters.get(name) is None}
    return state | {
        **switch.originals,
        "_parameters": {name: x for name, x in parameters.items() if not name.startswith(EMPTY)},
        "_buffers": {name: x for name, x in buffers.items() if name not in ours},
        "_non_persistent_buffers_set": state["_non_persistent_buffers_set"] - ours,
    }
