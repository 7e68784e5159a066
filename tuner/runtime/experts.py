"""Checks the arrays of a call to an experts layer, and finds their addresses."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from tuner.backends.interface import Arguments
from tuner.core.dtypes import DType
from tuner.core.errors import InputError
from tuner.core.problem import Problem
from tuner.runtime import arrays
from tuner.runtime.arrays import Output, Place
from tuner.runtime.extras import require_presence
from tuner.runtime.layouts import Reading
from tuner.runtime.quantised import check_array, check_format, packed_layout


class ExpertsArrays(NamedTuple):
    """Arrays, or None. The two weights may be packed."""

    x: Any
    expert_ids: Any
    expert_weights: Any
    gate_up: Any
    down: Any
    out: Any
    gate_up_bias: Any
    down_bias: Any


class ExpertsLayer:
    """A generated `Experts`, on one GPU."""

    given, token_multiple = ExpertsArrays, 1

    def __init__(self, name: str, layer: Any, device: int) -> None:
        self.name, self._problem, self._device = name, layer.problem(1), device
        hidden = self._problem.k
        self.output = Output(arrays.type_named(self._problem.dtype), hidden, hidden)

    def readings(self, given: ExpertsArrays) -> list[Reading]:
        """Raises `InputError` unless the arrays suit the layer. x may have many leading sizes."""
        p, leading = self._problem, arrays.layout_of("x", given.x, self._device).shape[:-1]
        for name, array, dtype, last in (
            ("x", given.x, p.dtype, p.k),
            ("out", given.x if given.out is None else given.out, p.dtype, p.k),
            ("expert_ids", given.expert_ids, DType.INT32, p.top_k),
            ("expert_weights", given.expert_weights, DType.FP32, p.top_k),
        ):
            check_array(self.name, name, array, dtype, (*leading, last), self._device)
        self._check_stack("gate_up", p.products[0], given.gate_up, given.gate_up_bias)
        self._check_stack("down", p.products[1], given.down, given.down_bias)
        tokens = math.prod(leading)
        return [Reading(replace(p, n=tokens), swapped=True)] if tokens else []

    def arguments(
        self, _route: object, given: ExpertsArrays, addresses: list[int], place: Place
    ) -> Arguments:
        """From the addresses that `glance` gave."""
        b, ids, weights, *stacks, _, bias, down_bias = addresses
        if len(stacks) == 2:
            stacks = [stacks[0], 0, 0, stacks[1], 0, 0]
        (a, scales, zeros, down, down_scales, down_zeros), (c, stream, _) = stacks, place
        if (a | b | c | down | scales | down_scales) % arrays.ALIGNMENT:
            self.readings(given)  # which says whose scales they are
            named = {"x": b, "out": c, "gate_up": a, "down": down}
            name = next(name for name, address in named.items() if address % arrays.ALIGNMENT)
            raise InputError(f"{name} is not aligned to 16 bytes; give it an array of its own")
        return Arguments(
            *(a, b, c, 1.0, 0.0, 0, stream, bias),
            scale_a=scales,
            zero_points=zeros,
            expert_ids=ids,
            expert_weights=weights,
            down=down,
            down_scales=down_scales,
            down_zero_points=down_zeros,
            down_bias=down_bias,
        )

    def _check_stack(self, name: str, p: Problem, weight: Any, bias: Any) -> None:
        layer, device, shape = self.name, self._device, (self._problem.experts, p.m, p.k)
        check_format(f"{layer}'s {name}", p.quantization, weight)
        require_presence(layer, f"{name}_bias", p.epilogue.has_bias, bias)
        if p.epilogue.has_bias:
            check_array(layer, f"{name}_bias", bias, p.dtype, shape[:2], device)
        if p.is_quantised:
            packed_layout(f"{layer}'s {name}", p.quantization, weight, p.dtype, shape, device)
        else:
            check_array(layer, name, weight, p.dtype, shape, device)
