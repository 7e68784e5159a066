"""The 4-bit layers of compressed-tensors hold their weights in our order, and in no other.

Ours are buffers with names of their own, which no `state_dict` has. The checkpoint's are None
meanwhile, so that nothing can read one order as the other.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from tuner.core.weight_format import WeightFormat
from tuner.formats.checkpoints import pack
from tuner.packing import compressed as layout
from tuner.packing.arrays import copied
from tuner.packing.packed import Packed
from tuner.pytorch import compressed
from tuner.pytorch.holder import Held, Holder, refilled

_WEIGHT, _ZEROS = _OURS = "_our_weight", "_our_zero_points"
_THEIRS = "weight_packed", "weight_zero_point"
_ALIGNMENT = 16  # of scales, in bytes


def holder_of(layer: Any, will_be_widened: bool) -> Holder | str | None:
    """Or else why the layer stays as it is; None if its weight is not packed."""
    if "weight_packed" not in layer._parameters:
        return None
    if not compressed.is_plain_product(layer):
        return "it is not a kind of packed layer that is known, or has a forward of its own"
    if inputs := layer.quantization_scheme.input_activations:
        return f"its checkpoint quantises x to {inputs.num_bits} bits, which only FP8 layers can"
    if will_be_widened:
        return "compressed-tensors would widen it; switch the whole model that was loaded"
    if layer.weight_packed.dtype is torch.uint8 and layer.weight_scale.dtype is not torch.uint8:
        return f"its MXFP4 scales are {layer.weight_scale.dtype}, not the bytes that were saved"
    return FourBitHolder(layer.weight_packed.dtype)


@dataclass(frozen=True)
class FourBitHolder(Holder):
    replaced = _THEIRS

    dtype: Any  # of weight_packed

    def pack(self, layer: Any) -> Packed:
        own = {**layer._parameters, **layer._buffers}
        return pack("compressed-tensors", **{x: own[x] for x in own if x.startswith("weight_")})

    def hold(self, layer: Any, packed: Packed) -> None:
        for name, array in zip(_OURS, (packed.weight, packed.zero_points), strict=True):
            layer.register_buffer(name, array, persistent=False)
        _tidy(layer)

    def held(self, layer: Any) -> Held:
        scales = layer._parameters.get("weight_scale")  # unless it has since been parametrised
        scales = layer.weight_scale if scales is None else scales
        return layer._buffers[_WEIGHT], scales, layer._buffers[_ZEROS]

    def plain_state(self, state: dict[str, Any]) -> dict[str, Any]:
        buffers = state["_buffers"]
        return state | {
            "_parameters": refilled(state["_parameters"], self._theirs(buffers)),
            "_buffers": {name: x for name, x in buffers.items() if name not in _OURS},
            "_non_persistent_buffers_set": state["_non_persistent_buffers_set"] - {*_OURS},
        }

    def load(self, layer: Any, plain_load: Callable[[], None]) -> None:
        weight, _, zeros = self.held(layer)
        layer._parameters.update(self._theirs(layer._buffers))
        try:
            plain_load()
            with torch.inference_mode():
                weight.copy_(layout.our_weight(layer.weight_packed, layer.in_features))
                if zeros is not None:
                    zeros.copy_(layout.our_zero_points(layer.weight_zero_point, len(zeros)))
        finally:
            _tidy(layer)

    def widened(self, quantization: WeightFormat, weight: Any, scales: Any, zeros: Any) -> Any:
        return widened(quantization, weight, scales, zeros)

    def _theirs(self, buffers: dict[str, Any]) -> dict[str, Any]:
        with torch.inference_mode(False):  # or they could never be loaded into
            own = {"weight_packed": layout.stored_weight(buffers[_WEIGHT], self.dtype)}
            if buffers[_ZEROS] is not None:
                own["weight_zero_point"] = layout.stored_zero_points(buffers[_ZEROS])
            return {name: torch.nn.Parameter(x, requires_grad=False) for name, x in own.items()}


def _tidy(layer: Any) -> None:
    """Drops the checkpoint's packed tensors, but not their places. Its scales have our layout."""
    layer._parameters.update({name: None for name in _THEIRS if name in layer._parameters})
    scales = layer.weight_scale
    if scales.data_ptr() % _ALIGNMENT or not scales.is_contiguous():
        layer.weight_scale = torch.nn.Parameter(copied(scales), scales.requires_grad)


def widened(quantization: WeightFormat, weight: Any, scales: Any, zeros: Any) -> Any:
    return quantization.dequantise(weight, scales, zeros)
