"""How an experts module's tensors differ from those that a call takes, and the way there and back.

What has to be rearranged is held only in our order, as buffers that no `state_dict` has. The
module's own parameters are None meanwhile, so that nothing can read one order as the other. An
empty parameter stands in for each, and so follows the model as it is frozen or cast.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from tuner.core.errors import InputError
from tuner.core.weight_format import WeightFormat
from tuner.formats.checkpoints import pack
from tuner.formats.fp8 import FP8_CHANNEL
from tuner.formats.mxfp4 import MAGNITUDES, MXFP4
from tuner.packing.arrays import copied
from tuner.packing.stacks import gate_rows_first
from tuner.pytorch import four_bits, fp8, fp8_scales

GATE_UP, DOWN = STACKS = "gate_up_proj", "down_proj"
OURS, _EMPTY = "_our_", "_empty_"


class Stack(NamedTuple):
    weight: Any
    scales: Any
    bias: Any


def held(layer: Any, stack: str) -> Stack:
    def part(name: str) -> Any:
        """The module's own may since have been pruned or parametrised."""
        ours = layer._buffers.get(OURS + name)
        return getattr(layer, name) if ours is None else ours

    bias = part(f"{stack}_bias") if layer.has_bias else None
    if fp8_scales.are_held(layer):
        return Stack(part(stack), fp8_scales.current(layer, f"{stack}_scale_inv"), bias)
    return Stack(part(stack), layer._buffers.get(f"{OURS}{stack}_scales"), bias)


def stand_ins(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: x for name, x in parameters.items() if name.startswith(_EMPTY)}


@dataclass(frozen=True)
class Arrangement:
    quantization: WeightFormat
    transposed: bool
    alternates: bool
    has_bias: bool

    @property
    def replaced(self) -> list[str]:
        """The parameters that are None while ours are held."""
        both = self.transposed or self.quantization == MXFP4
        weights = STACKS if both else [GATE_UP] * self.alternates
        return [*weights, *[f"{GATE_UP}_bias"] * (self.alternates and self.has_bias)]

    def ours(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """The buffers to hold. May raise `InputError`."""
        found = {}
        for name in self.replaced:
            x = parameters[name].detach()
            x = x.mT if self.transposed and name in STACKS else x
            x = gate_rows_first(x) if self.alternates and name != DOWN else x
            if self.quantization == MXFP4 and name in STACKS:
                packed = pack("mxfp4", **_exactly_in_mxfp4(name, x))
                x, found[f"{name}_scales"] = packed.weight, packed.scales
            found[name] = x.contiguous()
        return {OURS + name: x for name, x in found.items()}

    def fp8_grids(self, parameters: dict[str, Any]) -> dict[str, tuple[int, ...]]:
        """Returns the shape that a call needs of each stack's scales. May raise `InputError`."""
        grids = {}
        for name in STACKS if self.quantization.is_fp8 else ():
            weight, scales = parameters[name], parameters[f"{name}_scale_inv"].detach().float()
            if self.quantization == FP8_CHANNEL:  # the gate's rows have their own
                scales = scales.repeat_interleave(weight.shape[1] // scales.shape[1], 1)
            packed = pack("fp8", weight=weight, weight_scale_inv=scales)
            grids[f"{name}_scale_inv"] = packed.scales.shape
        return grids

    def vacate(self, parameters: dict[str, Any]) -> None:
        """Drops the `replaced` parameters, and adds their stand-ins."""
        with torch.inference_mode(False):  # or they could never be made to need a gradient
            for name in self.replaced:
                own, parameters[name] = parameters[name], None
                parameters[_EMPTY + name] = torch.nn.Parameter(own.new_empty(0), own.requires_grad)

    def theirs(self, buffers: dict[str, Any], parameters: dict[str, Any]) -> dict[str, Any]:
        """Returns the `replaced` parameters anew, as their stand-ins now are."""
        found = {}
        with torch.inference_mode(False):  # or they could never be loaded into
            for name in self.replaced:
                x, like = buffers[OURS + name], parameters[_EMPTY + name]
                if (scales := buffers.get(f"{OURS}{name}_scales")) is not None:
                    pairs = zip(x, scales, strict=True)
                    x = torch.stack([self.widened(*pair).to(like.dtype) for pair in pairs])
                x = self.in_turns(x) if name != DOWN else x
                x = x.mT if self.transposed and name in STACKS else x
                found[name] = torch.nn.Parameter(copied(x), like.requires_grad)
        return found

    def in_turns(self, x: Any) -> Any:
        """With its second axis, which has the gate's half first, in the module's order."""
        return torch.stack(x.chunk(2, 1), 2).flatten(1, 2) if self.alternates else x

    def widened(self, weight: Any, scales: Any) -> Any:
        """One expert's matrix."""
        if scales is None:
            return weight
        widen = fp8.widened if self.quantization.is_fp8 else four_bits.widened
        return widen(self.quantization, weight.detach(), scales, None)


def _exactly_in_mxfp4(name: str, stack: Any) -> dict[str, Any]:
    """Without kernels from the Hub, transformers widens MXFP4 as it loads. That loses nothing."""
    magnitudes = stack.new_tensor(MAGNITUDES, dtype=torch.float32)
    blocks, scales = [], []
    for matrix in stack:
        values = matrix.float().contiguous().unflatten(1, (-1, 32))
        largest = values.abs().amax(-1, keepdim=True)
        # The scale that brings the largest to 4 or 6 keeps the others among the format's values.
        exponents = ((largest.where(largest > 0, 4).view(torch.int32) >> 23) - 2).clamp(min=1)
        scaled = values.abs() / (exponents << 23).view(torch.float32)
        codes = torch.bucketize(scaled, magnitudes[:-1])
        if not torch.equal(magnitudes[codes], scaled):
            raise InputError(f"the table has it in mxfp4, but MXFP4 cannot hold its {name} exactly")
        codes = codes.byte() | values.signbit().byte() << 3
        blocks.append(codes[..., 0::2] | codes[..., 1::2] << 4)
        scales.append(exponents[..., 0].byte())
    return {"blocks": torch.stack(blocks), "scales": torch.stack(scales)}
