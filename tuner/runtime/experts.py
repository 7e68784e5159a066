"""Checks the arrays of a call to an experts layer, and finds their addresses."""

from typing import Any, NamedTuple

from tuner.backends.interface import Arguments
from tuner.core.dtypes import DType
from tuner.core.errors import InputError
from tuner.core.problem import Problem
from tuner.runtime import arrays
from tuner.runtime.extras import require_presence
from tuner.runtime.layouts import Reading
from tuner.runtime.quantised import check_array, check_format, packed_layout

ALIGNMENT = 16


class GivenStack(NamedTuple):
    """One product's weights, which may be packed, and its bias, for every expert."""

    name: str
    weight: Any
    bias: Any


def readings(problem: Problem) -> list[Reading]:
    return [Reading(problem, swapped=True)]


def arguments(
    layer: str,
    p: Problem,
    tokens: tuple[Any, Any],
    routing: tuple[Any, Any],
    stacks: tuple[GivenStack, GivenStack],
    device: int,
) -> Arguments:
    """With no stream or workspace yet. `tokens` are x and y, whose leading sizes may be several."""
    x, y = tokens
    for name, array, dtype, last in (
        ("x", x, p.dtype, p.k),
        ("out", y, p.dtype, p.k),
        ("expert_ids", routing[0], DType.INT32, p.top_k),
        ("expert_weights", routing[1], DType.FP32, p.top_k),
    ):
        check_array(layer, name, array, dtype, (*x.shape[:-1], last), device)
    up, down = (
        _addresses(layer, product, p.experts, stack, device)
        for product, stack in zip(p.products, stacks, strict=True)
    )
    b, c, ids, weights = map(arrays.address_of, (x, y, *routing))
    for name, address in (("x", b), ("out", c), ("gate_up", up[0]), ("down", down[0])):
        if address % ALIGNMENT:
            raise InputError(f"{name} is not aligned to 16 bytes; give it an array of its own")
    return Arguments(
        *(up[0], b, c, 1.0, 0.0, 0, 0),
        scale_a=up[1],
        zero_points=up[2],
        bias=up[3],
        expert_ids=ids,
        expert_weights=weights,
        down=down[0],
        down_scales=down[1],
        down_zero_points=down[2],
        down_bias=down[3],
    )


def _addresses(layer: str, p: Problem, experts: int, stack: GivenStack, device: int) -> list[int]:
    """Of the numbers, scales, zero points and bias."""
    owner, shape, weight = f"{layer}'s {stack.name}", (experts, p.m, p.k), stack.weight
    check_format(owner, p.quantization, weight)
    require_presence(layer, f"{stack.name}_bias", p.epilogue.has_bias, stack.bias)
    if p.epilogue.has_bias:
        check_array(layer, f"{stack.name}_bias", stack.bias, p.dtype, shape[:2], device)
    if p.is_quantised:
        packed_layout(owner, p.quantization, weight, p.dtype, shape, device)
        own = weight.weight, weight.scales, weight.zero_points
    else:
        check_array(layer, stack.name, weight, p.dtype, shape, device)
        own = weight, None, None
    return [*map(arrays.address_of, (*own, stack.bias))]
