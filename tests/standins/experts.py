"""An experts layer in NumPy, in double precision, rounded wherever a plan rounds."""

import numpy as np

from tests.standins.arithmetic import (
    activate,
    blocks_of,
    dequantised,
    flat,
    group_of,
    has_4_bits,
    narrow,
    spread,
    wide,
)
from tuner.backends.interface import Allowance
from tuner.core.dtypes import DType

FP32_SUMS = Allowance(2**-19, 2**-19)


def stacks_at(p, product, weights, scales, zero_points, bias):
    """One product's arrays at these addresses, or None, as [expert, ...]."""

    def stack(address, dtype, *shape):
        count = p.experts * int(np.prod(shape))
        return flat(address, count, dtype).reshape(p.experts, *shape) if address else None

    m, k = product.m, product.k
    if has_4_bits(p):
        grid, scale = (
            (m, k // group_of(product)),
            DType.UINT8 if "mx" in p.quantization else p.dtype,
        )
        numbers = stack(weights, DType.UINT8, m, k // 2)
    else:
        rows, depth = blocks_of(product)
        grid, scale = (-(-m // rows), -(-k // depth)), DType.FP32
        numbers = stack(weights, p.a_dtype, m, k)
    small = stack(scales, scale, *grid), stack(zero_points, DType.UINT8, *grid)
    return numbers, *small, stack(bias, p.dtype, m)


def weights_of(product, stacks, expert):
    numbers, scales, zero_points, bias = (x if x is None else x[expert] for x in stacks)
    bias = 0 if bias is None else wide(bias)
    if has_4_bits(product):
        return dequantised(product, numbers, scales, zero_points), bias
    each = 1 if scales is None else spread(scales, *blocks_of(product), numbers.shape)
    return wide(numbers) * each, bias


def in_fp8(rows, reach, depth):
    """The middle and the reach of what rows within that reach round to."""

    def largest(sizes):
        each = np.maximum.reduceat(sizes, range(0, rows.shape[1], depth), axis=1)
        return spread(np.maximum(each, 2.0**-100), 1, depth, rows.shape).astype(np.float32)

    ends = largest(abs(rows) - reach), largest(abs(rows) + reach)
    numbers = [(rows + sign * reach).astype(np.float32) for sign in (-1, 1)]
    codes = [np.clip(x * (448 / end), -448, 448) for x in numbers for end in ends]
    values = [wide(narrow(x, DType.FP8_E4M3)) * (end / 448) for x in codes for end in ends]
    low, high = np.min(values, 0), np.max(values, 0)
    return (low + high) / 2, (high - low) / 2


def bounds(p, x, ids, weights, stacks, allowed=FP32_SUMS):
    """The least and the most that each output may be. `stacks` has those of the two products."""

    def rounded(value, reach):
        low, high = (wide(narrow(value + sign * reach, p.dtype)) for sign in (-1, 1))
        return (low + high) / 2, (high - low) / 2

    x, y, reaches = wide(x), np.zeros(x.shape), np.zeros(x.shape)
    *errors, rounds_inputs = allowed
    if rounds_inputs:
        x, _ = in_fp8(x, 0, blocks_of(p)[1])
    for expert in {*ids.ravel().tolist()} & {*range(p.experts)}:
        (first, bias), (second, shift) = map(weights_of, p.products, stacks, [expert] * 2)
        tokens, slots = np.nonzero(ids == expert)
        sums = x[tokens] @ first.T + bias
        (gate, up), (of_gate, of_up) = (
            np.split(each, 2, -1) for each in (abs(sums), errors[0] * abs(x[tokens]) @ abs(first).T)
        )
        reach = (1.25 * of_gate + 2**-20 * gate) * (up + of_up + 1) + of_up * gate
        inner, reach = rounded(activate(p.epilogue, sums.T).T, reach)
        if rounds_inputs:
            inner, reach = in_fp8(inner, reach, 128)
        outer = inner @ second.T + shift
        reach = (reach + errors[1] * abs(inner)) @ abs(second).T + 2**-22 * abs(outer)
        (outer, reach), weight = rounded(outer, reach), wide(weights[tokens, slots, None])
        np.add.at(y, tokens, weight * outer)
        np.add.at(reaches, tokens, abs(weight) * (reach + 2**-23 * p.top_k * abs(outer)))
    y, reach = rounded(y, reaches)
    return y - reach, y + reach


def bounds_of_call(p, call, allowed):
    pairs = p.n * p.top_k
    x = flat(call.b, p.n * p.k, p.dtype).reshape(p.n, p.k)
    ids = flat(call.expert_ids, pairs, DType.INT32).reshape(p.n, -1)
    weights = flat(call.expert_weights, pairs, DType.FP32).reshape(p.n, -1)
    stacks = (
        stacks_at(p, p.products[0], call.a, call.scale_a, call.zero_points, call.bias),
        stacks_at(
            p, p.products[1], call.down, call.down_scales, call.down_zero_points, call.down_bias
        ),
    )
    return bounds(p, x, ids, weights, stacks, allowed)
