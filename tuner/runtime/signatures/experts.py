"""Checks the arrays of a call to an experts layer, and says which operand each is."""

import math
from dataclasses import replace
from typing import Any

from tuner.core.dtypes import DType
from tuner.core.model import Experts
from tuner.runtime import arrays, checks
from tuner.runtime.layouts import Reading


class ExpertsSignature:
    """A call has out, x, the experts' ids and weights, and then the arrays that `stacks` gives."""

    kind, scalars = "experts", (1.0, 0.0)
    operands = (
        *("c", "b", "expert_ids", "expert_weights", "a", "scale_a", "zero_points", "bias"),
        *("down", "down_scales", "down_zero_points", "down_bias"),
    )

    def __init__(self, name: str, layer: Experts, device: int) -> None:
        self._name, self._problem, self._device = name, layer.problem(1), device
        self._word, self._owners = layer.quantization.word, (f"{name}'s gate_up", f"{name}'s down")

    def stacks(self, gate_up: Any, down: Any, gate_up_bias: Any, down_bias: Any) -> tuple[Any, ...]:
        """Returns the weight, scales, zero points and bias of each product in turn."""
        first = checks.unpacked(self._owners[0], self._word, gate_up)
        second = checks.unpacked(self._owners[1], self._word, down)
        return *first, gate_up_bias, *second, down_bias

    def check_weights(
        self, gate_up: Any, down: Any, *, gate_up_bias: Any = None, down_bias: Any = None
    ) -> None:
        self._check_stacks(stacks := self.stacks(gate_up, down, gate_up_bias, down_bias))
        for name, weight in ("gate_up", stacks[0]), ("down", stacks[4]):
            checks.check_alignment(name, arrays.address_of(weight))

    def readings(self, given: tuple[Any, ...]) -> list[Reading]:
        """Raises `InputError` unless the arrays suit the layer. x may have many leading sizes."""
        out, x, ids, weights = given[:4]
        p, leading = self._problem, arrays.layout_of("x", x, self._device).shape[:-1]
        for name, array, dtype, last in (
            ("x", x, p.dtype, p.k),
            ("out", x if out is None else out, p.dtype, p.k),
            ("expert_ids", ids, DType.INT32, p.top_k),
            ("expert_weights", weights, DType.FP32, p.top_k),
        ):
            checks.check_array(self._name, name, array, dtype, (*leading, last), self._device)
        self._check_stacks(given[4:])
        tokens = math.prod(leading)
        return [Reading(replace(p, n=tokens), swapped=True)] if tokens else []

    def check_addresses(self, given: tuple[Any, ...], addresses: list[int]) -> None:
        """Refuses matrices and scales that are not aligned."""
        of = dict(zip(self.operands, addresses, strict=True))
        if (of["scale_a"] | of["down_scales"]) % arrays.ALIGNMENT:
            self.readings(given)  # which says whose they are
        for name, operand in {"x": "b", "out": "c", "gate_up": "a", "down": "down"}.items():
            checks.check_alignment(name, of[operand])

    def _check_stacks(self, stacks: tuple[Any, ...]) -> None:
        layer, device, experts = self._name, self._device, self._problem.experts
        each = ("gate_up", "down"), self._problem.products, (stacks[:4], stacks[4:])
        for name, p, (weight, scales, zeros, bias) in zip(*each, strict=True):
            checks.require_presence(layer, f"{name}_bias", p.epilogue.has_bias, bias)
            if p.epilogue.has_bias:
                checks.check_array(layer, f"{name}_bias", bias, p.dtype, (experts, p.m), device)
            if p.is_quantised:
                owner = f"{layer}'s {name}"
                checks.check_packed(owner, p, (weight, scales, zeros), device, experts)
            else:
                checks.check_array(layer, name, weight, p.dtype, (experts, p.m, p.k), device)
