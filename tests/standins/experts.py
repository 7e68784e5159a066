"""An experts layer in NumPy, in double precision, rounded wherever a plan rounds."""

import numpy as np

from tests.standins.arithmetic import (
    activate,
    blocks_of,
    codes_of,
    dequantised,
    flat,
    has_4_bits,
    most_code,
    narrow,
    scales_in_a_row,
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
        length, scale = scales_in_a_row(product)
        grid = m, length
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


def in_bytes(p, rows, reach, depth):
    """The middle and the reach of what rows within that reach round to."""

    def largest(sizes):
        each = np.maximum.reduceat(sizes, range(0, rows.shape[1], depth), axis=1)
        return spread(np.maximum(each, 2.0**-100), 1, depth, rows.shape).astype(np.float32)

    ends = largest(abs(rows) - reach), largest(abs(rows) + reach)
    numbers = [(rows + sign * reach).astype(np.float32) for sign in (-1, 1)]
    codes = [codes_of(p, x, end) for x in numbers for end in ends]
    values = [x * (end / most_code(p)) for x in codes for end in ends]
    low, high = np.min(values, 0), np.max(values, 0)
    return (low + high) / 2, (high - low) / 2


def _after_activation(p, sums, reach):
    if "relu2" in p.epilogue:
        most = np.maximum(sums + reach, 0)
        return most * (2 * reach + 2**-21 * most)
    (gate, up), (of_gate, of_up) = np.split(abs(sums), 2, -1), np.split(reach, 2, -1)
    return (1.25 * of_gate + 2**-20 * gate) * (up + of_up + 1) + of_up * gate


def bounds(p, x, ids, weights, stacks, allowed=FP32_SUMS):
    """The least and the most that each output may be. `stacks` has those of the two products."""

    def rounded(value, reach):
        low, high = (wide(narrow(value + sign * reach, p.dtype)) for sign in (-1, 1))
        return (low + high) / 2, (high - low) / 2

    x, y, reaches = wide(x), np.zeros(x.shape), np.zeros(x.shape)
    *errors, rounds_inputs = allowed
    if rounds_inputs:
        x, _ = in_bytes(p, x, 0, blocks_of(p)[1])
    for expert in {*ids.ravel().tolist()} & {*range(p.experts)}:
        (first, bias), (second, shift) = map(weights_of, p.products, stacks, [expert] * 2)
        tokens, slots = np.nonzero(ids == expert)
        sums = x[tokens] @ first.T + bias
        reach = _after_activation(p, sums, errors[0] * abs(x[tokens]) @ abs(first).T)
        inner, reach = rounded(activate(p.epilogue, sums.T, p.gate_limit).T, reach)
        if rounds_inputs:
            inner, reach = in_bytes(p, inner, reach, 128)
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
