"""The compressed-tensors library's layers. Its hook widens them all at a model's first call.

A switched model is without that hook. All of its layers stay compressed, since its config says so
and would be saved beside them.
"""

import copy
import warnings
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch

_hooks: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()  # by the model that had each


@dataclass(frozen=True, eq=False)
class WideningForward:
    """The forward of a layer that is not switched, and has no hook to widen it."""

    own: Any  # the library's, bound to the layer

    def __call__(self, x: Any) -> Any:
        return call_widened(self.own.__func__, self.own.__self__, x)


def call_widened(forward: Any, layer: Any, x: Any) -> Any:
    """Calls `forward` on a widened copy, so that the layer itself stays compressed."""
    if is_compressed(layer):
        from compressed_tensors.compressors import decompress_module

        layer = copy.copy(layer)
        layer._parameters, layer._buffers = dict(layer._parameters), dict(layer._buffers)
        decompress_module(layer)
    return forward(layer, x)


def own_forward(layer: Any) -> Any:
    return layer.forward.own if isinstance(layer.forward, WideningForward) else layer.forward


def is_plain_product(layer: Any) -> bool:
    """Tells whether the library's forward, on this instance, only rounds x and multiplies."""
    scheme, code = _scheme(layer), getattr(own_forward(layer), "__code__", None)
    # A pickle finds a method by its name, and so comes back with the class's own.
    is_unpickled = code is torch.nn.Linear.forward.__code__
    return (
        type(layer) is torch.nn.Linear
        and is_compressed(layer)
        and (is_unpickled or getattr(code, "co_name", "") == "quantized_forward")
        and not scheme.output_activations
    )


def is_compressed(layer: Any) -> bool:
    return bool(_scheme(layer)) and getattr(layer, "quantization_status", "") == "compressed"


def was_decompressed(layer: Any) -> bool:
    return bool(_scheme(layer)) and getattr(layer, "quantization_status", "") == "decompressed"


def may_round_x(layer: Any) -> bool:
    """Tells whether the checkpoint expects x in FP8. Only this library's scheme can deny that."""
    if not (scheme := _scheme(layer)):
        return True
    inputs = scheme.input_activations
    return bool(inputs and inputs.type == "float" and inputs.num_bits == 8)


def under_other_hooks(model: Any) -> set[Any]:
    """Returns the layers whose hook is on a larger model, and so cannot be removed."""
    owners = (x for x in model.modules() if hasattr(x, "ct_decompress_hook"))
    waiting = {x for x in model.modules() if is_compressed(x) and own_forward(x) == x.forward}
    return waiting.difference(*(x.modules() for x in owners))


def remove_hooks(model: Any, switched: set[Any]) -> None:
    for owner in (x for x in model.modules() if hasattr(x, "ct_decompress_hook")):
        if switched.isdisjoint(owner.modules()):
            continue
        handle = vars(owner).pop("ct_decompress_hook")
        _hooks[owner] = owner._forward_pre_hooks[handle.id]
        handle.remove()
        left = [x for x in owner.modules() if is_compressed(x) and "forward" in vars(x)]
        for layer in left:
            layer.forward = WideningForward(own_forward(layer))
        if left:
            cost = "so each of their calls widens their weights, which is slow"
            warnings.warn(f"{len(left)} compressed layers were not switched, {cost}", stacklevel=3)


def restore_hooks(model: Any) -> None:
    for owner in (x for x in model.modules() if x in _hooks):
        owner.ct_decompress_hook = owner.register_forward_pre_hook(_hooks.pop(owner))
        for layer in (x for x in owner.modules() if isinstance(x.forward, WideningForward)):
            layer.forward = layer.forward.own


def _scheme(layer: Any) -> Any:
    return getattr(layer, "quantization_scheme", None)
