"""Adapts the 4-bit layers of compressed-tensors, which then hold their weights in our order."""

from dataclasses import dataclass
from typing import Any

import torch

from tuner.formats.checkpoints import pack
from tuner.packing import compressed as layout
from tuner.packing.arrays import copied
from tuner.packing.packed import Packed
from tuner.pytorch.switch import compressed
from tuner.pytorch.switch.adapter import OURS, Tensors, WeightAdapter
from tuner.runtime.arrays import ALIGNMENT
from tuner.runtime.checks import Weights

_WEIGHT, _ZEROS = f"{OURS}weight", f"{OURS}zero_points"


def adapter_of(module: Any, will_be_widened: bool) -> "FourBitAdapter | str | None":
    """Returns the module's adapter, or why it can have none; None if its weight is not packed."""
    if "weight_packed" not in module._parameters:
        return None
    if not compressed.is_plain_product(module):
        return "it is not a kind of packed layer that is known, or has a forward of its own"
    if inputs := module.quantization_scheme.input_activations:
        return f"its checkpoint quantises x to {inputs.num_bits} bits, which only FP8 layers can"
    if (bits := module.quantization_scheme.weights.num_bits) != 4:
        return f"it packs {bits}-bit numbers, and only int4 and MXFP4 are switched"
    if hasattr(module, "weight_global_scale"):
        return "it is NVFP4, and only int4 and MXFP4 are switched"
    if will_be_widened:
        return "compressed-tensors would widen it; switch the whole model that was loaded"
    if module.weight_packed.dtype is torch.uint8 and module.weight_scale.dtype is not torch.uint8:
        return f"its scales are {module.weight_scale.dtype}, not the bytes that were saved"
    return FourBitAdapter(module.weight_packed.dtype)


@dataclass(frozen=True)
class FourBitAdapter(WeightAdapter):
    replaced = "weight_packed", "weight_zero_point"

    dtype: Any  # of weight_packed

    def pack(self, module: Any) -> Packed:
        own = {**module._parameters, **module._buffers}
        return pack("compressed-tensors", **{x: own[x] for x in own if x.startswith("weight_")})

    def adopt(self, module: Any, packed: Packed) -> None:
        self.hold(module, {_WEIGHT: packed.weight, _ZEROS: packed.zero_points})

    def held(self, module: Any) -> Weights:
        scales = module._parameters.get("weight_scale")  # unless it has since been parametrised
        scales = module.weight_scale if scales is None else scales
        return module._buffers[_WEIGHT], scales, module._buffers[_ZEROS]

    def ours(self, module: Any) -> Tensors:
        ours = {_WEIGHT: layout.our_weight(module.weight_packed, module.in_features)}
        if module._buffers[_ZEROS] is not None:
            ours[_ZEROS] = layout.our_zero_points(module.weight_zero_point, len(ours[_WEIGHT]))
        return ours

    def theirs(self, buffers: Tensors, parameters: Tensors) -> Tensors:
        with torch.inference_mode(False):  # or they could never be loaded into
            own = {"weight_packed": layout.stored_weight(buffers[_WEIGHT], self.dtype)}
            if buffers[_ZEROS] is not None:
                own["weight_zero_point"] = layout.stored_zero_points(buffers[_ZEROS])
            return {name: torch.nn.Parameter(x, requires_grad=False) for name, x in own.items()}

    def vacate(self, module: Any) -> None:
        """The checkpoint's scales stay, since they have our layout once they are aligned."""
        super().vacate(module)
        scales = module.weight_scale
        if scales.data_ptr() % ALIGNMENT or not scales.is_contiguous():
            module.weight_scale = torch.nn.Parameter(copied(scales), scales.requires_grad)
