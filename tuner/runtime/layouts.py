"""Reads a product of strided arrays as a column-major problem."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.errors import InputError
from tuner.core.problem import Problem, flip
from tuner.core.problem_fields import Op
from tuner.core.weight_format import UNQUANTISED, WeightFormat
from tuner.runtime.arrays import Layout


class Product(NamedTuple):
    """Describes a call, apart from its addresses and scalars."""

    ops: tuple[Op, Op]
    layouts: tuple[Layout, Layout, Layout]
    accumulate: bool
    tf32: bool
    epilogue: Epilogue
    bias_per_column: bool | None  # of c; None where there is no bias
    residual: bool
    quantization: WeightFormat = UNQUANTISED  # of b, in a linear layer
    quantize_inputs: bool = False
    gate_limit: float = 0


class Reading(NamedTuple):
    problem: Problem
    swapped: bool  # the problem's A is the caller's b


class _Order(NamedTuple):
    row_major: bool
    ld: int


def as_rows(name: str, layout: Layout) -> Layout:
    """Folds every dimension but the last into one, as a linear layer sees its input."""
    *outer, last = zip(layout.shape, layout.strides, strict=True)
    outer = [(size, stride) for size, stride in outer if size != 1]
    rows = math.prod(size for size, _ in outer)
    for (_, stride), (size, inner_stride) in itertools.pairwise(outer):
        if rows and stride != size * inner_stride:
            raise InputError(f"the rows of {name} are not evenly spaced; make it contiguous")
    return Layout(layout.dtype, (rows, last[0]), (outer[-1][1] if outer else last[0], last[1]))


def _check_extents(transa: Op, transb: Op, a: Layout, b: Layout, c: Layout) -> tuple[int, int, int]:
    """Returns m, n and k."""
    shapes = f"a is {a.shape}, b is {b.shape} and c is {c.shape}"
    if {len(a.shape), len(b.shape), len(c.shape)} not in ({2}, {3}):
        raise InputError(f"the arrays must all have 2 dimensions, or all 3: {shapes}")
    m, k = a.shape[-2:][:: 1 if transa == "N" else -1]
    k_of_b, n = b.shape[-2:][:: 1 if transb == "N" else -1]
    if k != k_of_b or c.shape[-2:] != (m, n) or not a.shape[:-2] == b.shape[:-2] == c.shape[:-2]:
        wanted = f"op(a) is {m} x {k} and op(b) is {k_of_b} x {n}"
        raise InputError(f"the extents do not match: {shapes}, so with {transa}, {transb} {wanted}")
    return m, n, k


def readings(product: Product) -> list[Reading]:
    """Returns the problems that a product can be read as, which are none if its output is empty.

    An array with one row or column is in both orders, so there may be several.
    """
    a, b, c = product.layouts
    # A gate halves the columns of a linear layer's product.
    whole = c._replace(shape=(c.shape[0], 2 * c.shape[1])) if product.epilogue.is_gated else c
    sizes = _check_extents(*product.ops, a, b, whole)
    quantised = product.quantization != UNQUANTISED
    if a.dtype != b.dtype and not (a.dtype.is_fp8 and b.dtype.is_fp8) and not quantised:
        raise InputError(f"a is {a.dtype} but b is {b.dtype}")
    if 0 in c.shape:
        return []
    if sizes[2] == 0:
        raise InputError(f"there is nothing to sum over: a is {a.shape} and b is {b.shape}")
    c_orders = [x for x in _orders("c", c) if product.bias_per_column in (None, x.row_major)]
    if not c_orders:
        raise InputError(
            "a bias runs along the output's contiguous axis: its shape is (columns,) if that is "
            "row-major, and (rows, 1) if it is column-major"
        )
    # The library conjugates a matrix only as it transposes it.
    choices = [
        orders
        for orders in itertools.product(c_orders, _orders("a", a), _orders("b", b))
        if all(
            op != "C" or not a.dtype.is_complex or order.row_major == orders[0].row_major
            for op, order in zip(product.ops, orders[1:], strict=True)
        )
    ]
    if not choices:
        raise InputError("a complex matrix with transpose C must lie in the same order as c")
    if product.epilogue.is_gated or quantised:
        by_rows = 3 if quantised else 2  # the output and x, and then the weights
        choices = [orders for orders in choices if all(x.row_major for x in orders[:by_rows])]
        if not choices:
            kind = "quantised" if quantised else "gated"
            raise InputError(
                f"a {kind} layer needs x and out to be row-major; make them contiguous"
            )
    found = [_reading(product, sizes, *orders) for orders in choices]
    # FP8 may run in no other way.
    return sorted(
        found, key=lambda x: a.dtype.is_fp8 and x.problem.transa + x.problem.transb != "TN"
    )


def _reading(
    product: Product, sizes: tuple[int, int, int], c_order: _Order, a_order: _Order, b_order: _Order
) -> Reading:
    (transa, transb), (a, b, c) = product.ops, product.layouts
    m, n, k = sizes
    # A row-major C is computed as its transpose, from the operands swapped.
    first = transa if a_order.row_major == c_order.row_major else flip(transa), a_order, a, m
    second = transb if b_order.row_major == c_order.row_major else flip(transb), b_order, b, n
    if c_order.row_major:
        first, second = second, first
    (op_a, order_a, left, rows), (op_b, order_b, right, cols) = first, second
    tf32 = product.tf32 and a.dtype is DType.FP32
    problem = Problem.of(
        *(rows, cols, k, op_a, op_b),
        dtype=DType.TF32 if tf32 else right.dtype,
        weight_dtype=None if tf32 or product.quantization.dtype else left.dtype,
        out_dtype=c.dtype,
        batch=c.shape[0] if len(c.shape) == 3 else 1,
        lda=order_a.ld,
        ldb=order_b.ld,
        ldc=c_order.ld,
        stride_a=left.strides[0],
        stride_b=right.strides[0],
        stride_c=c.strides[0],
        accumulate=product.accumulate,
        epilogue=product.epilogue,
        residual=product.residual,
        quantization=product.quantization,
        quantize_inputs=product.quantize_inputs,
        gate_limit=product.gate_limit,
    )
    return Reading(problem, c_order.row_major)


def without_idle_strides(p: Problem) -> Problem:
    """Packs each single column, whose leading dimension is never used and no array tells."""
    a, b, c = (matrix.rows if matrix.cols == 1 else matrix.ld for matrix in (p.a, p.b, p.c))
    return replace(p, lda=a, ldb=b, ldc=c) if p.batch == 1 else p


def _orders(name: str, layout: Layout) -> list[_Order]:
    (rows, cols), (down, across) = layout.shape[-2:], layout.strides[-2:]
    orders = [
        _Order(row_major, inner if outer == 1 else step)
        for row_major, inner, unit, outer, step in (
            (True, cols, across, rows, down),
            (False, rows, down, cols, across),
        )
        if (inner == 1 or unit == 1) and (outer == 1 or step >= inner)
    ]
    if not orders:
        raise InputError(
            f"{name} is neither row- nor column-major: its shape is {layout.shape} and its strides "
            f"are {layout.strides} elements; make it contiguous"
        )
    return orders
