"""Adapts an experts module, whose tensors may be transposed, interleaved or widened.

An empty parameter stands in for each replaced one, to follow the model as it is frozen or cast.
"""

from typing import Any, NamedTuple

import torch

from tuner.core.errors import InputError
from tuner.core.weight_format import WeightFormat
from tuner.formats.checkpoints import pack
from tuner.packing.arrays import copied
from tuner.packing.stacks import gate_rows_first
from tuner.pytorch.switch import fp8_scales
from tuner.pytorch.switch.adapter import EMPTY, OURS, Tensors, WeightAdapter, dequantised

GATE_UP, DOWN = STACKS = "gate_up_proj", "down_proj"


class Stack(NamedTuple):
    weight: Any
    scales: Any
    zero_points: Any
    bias: Any


def held(module: Any, stack: str, type_of_x: Any) -> Stack:
    def part(name: str) -> Any:
        """Returns ours, or the module's own, which may since have been pruned or parametrised."""
        ours = module._buffers.get(OURS + name)
        return getattr(module, name) if ours is None else ours

    bias = part(f"{stack}_bias").to(type_of_x) if module.has_bias else None
    if fp8_scales.are_held(module):
        return Stack(part(stack), fp8_scales.current(module, f"{stack}_scale_inv"), None, bias)
    return Stack(part(stack), module._buffers.get(f"{OURS}{stack}_scales"), None, bias)


class ExpertsAdapter(WeightAdapter):
    def __init__(self, module: Any, format_: WeightFormat, alternates: bool) -> None:
        self.format, self.transposed, self.alternates = format_, module.is_transposed, alternates
        replaced = [GATE_UP] if alternates else []
        if self.transposed or format_.widened_as:
            replaced = [*STACKS]
        if alternates and module.has_bias:
            replaced.append(f"{GATE_UP}_bias")
        self.replaced = tuple(replaced)
        # Transformers can still run an intact module, with no kernel from the Hub.
        self.is_intact = not (replaced or format_.is_fp8)

    def ours(self, module: Any) -> Tensors:
        found = {}
        for name in self.replaced:
            x = module._parameters[name].detach()
            x = x.mT if self.transposed and name in STACKS else x
            x = gate_rows_first(x) if self.alternates and name != DOWN else x
            if self.format.widened_as and name in STACKS:
                x, found[f"{name}_scales"] = self._requantised(name, x)
            found[name] = x.contiguous()
        return {OURS + name: x for name, x in found.items()}

    def theirs(self, buffers: Tensors, parameters: Tensors) -> Tensors:
        found = {}
        with torch.inference_mode(False):  # or they could never be loaded into
            for name in self.replaced:
                x, like = buffers[OURS + name], parameters[EMPTY + name]
                if (scales := buffers.get(f"{OURS}{name}_scales")) is not None:
                    each = (dequantised(self.format, *y, None) for y in zip(x, scales, strict=True))
                    x = torch.stack([matrix.to(like.dtype) for matrix in each])
                x = self.in_turns(x) if name != DOWN else x
                x = x.mT if self.transposed and name in STACKS else x
                found[name] = torch.nn.Parameter(copied(x), like.requires_grad)
        return found

    def adopt(self, module: Any) -> None:
        """Holds the module's tensors as ours, or raises `InputError` with nothing changed."""
        parameters, ours, grids = module._parameters, self.ours(module), {}
        for name in STACKS if self.format.is_fp8 else ():
            weight, scales = parameters[name], parameters[f"{name}_scale_inv"].detach().float()
            if self.format.weight_grid.rows == 1:  # The gate's rows have their own.
                scales = scales.repeat_interleave(weight.shape[1] // scales.shape[1], 1)
            grids[name] = pack("fp8", weight=weight, weight_scale_inv=scales).scales.shape
        for name, grid in grids.items():
            fp8_scales.hold(module, f"{name}_scale_inv", grid)
        with torch.inference_mode(False):  # or they could never be made to need a gradient
            for name in self.replaced:
                own = parameters[name]
                parameters[EMPTY + name] = torch.nn.Parameter(own.new_empty(0), own.requires_grad)
        self.hold(module, ours)

    def in_turns(self, x: Any) -> Any:
        """Puts the second axis, which has the gate's half first, in the module's order."""
        return torch.stack(x.chunk(2, 1), 2).flatten(1, 2) if self.alternates else x

    def _requantised(self, name: str, stack: Any) -> tuple[Any, ...]:
        pairs, word = [], self.format.word
        for matrix in stack:
            if not (pair := self.format.requantise(matrix)):
                cannot = f"{word.upper()} cannot hold its {name} exactly"
                raise InputError(f"the table has it in {word}, but {cannot}")
            pairs.append(pair)
        return tuple(map(torch.stack, zip(*pairs, strict=True)))
