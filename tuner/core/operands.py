"""The table of all that a call is given.

A call's `Arguments`, the checks for aliasing and the slicing by tokens follow from it. The C++
table in `operands.hpp.j2` is rendered from it, and has a function for each type and extent here.
"""

from collections.abc import Callable
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple, Self

from tuner.core.dtypes import DType
from tuner.core.problem import Matrix, Problem
from tuner.core.weight_format import Grid


class Role(StrEnum):
    """What an operand is to a call, in the words of a message."""

    INPUT = "an input"
    OUTPUT = "the output"
    BIAS = "the bias"
    RESIDUAL = "the residual"
    SCALE = "a scale"
    ZERO_POINTS = "the zero points"
    ROUTING = "the routing"


class By(Enum):
    CALL = auto()
    TOKEN = auto()  # each token has a column
    EXPERT = auto()  # any experts each have one, and those lie one after another
    EXPERT_DOWN = auto()  # the same, for their second product


_ONE_NUMBER = Matrix(1, 1, 0, 0, 1)  # its leading dimension is 0, since all tokens share it
# The types and extents that depend on the problem.
_TYPES: dict[str, Callable[[Problem], DType]] = {
    "a_type": lambda p: p.a_dtype,
    "b_type": lambda p: p.dtype,
    "c_type": lambda p: p.out_dtype,
    "bias_type": lambda p: p.bias_dtype,
    "a_scale_type": lambda p: p.quantization.scale_dtype(p.dtype),
}
_EXTENTS: dict[str, Callable[[Problem], Matrix]] = {
    "like_a": lambda p: p.a,
    "like_b": lambda p: p.b,
    "like_c": lambda p: p.c,
    "one_number": lambda _: _ONE_NUMBER,
    "each_row": lambda p: _columns(p.m, 1),
    "each_choice": lambda p: _columns(p.top_k, p.n),
    "a_groups": lambda p: _groups(p, p.quantization.weight_grid, p.m),
    "b_groups": lambda p: _groups(p, p.quantization.token_grid, p.n),
}


def _columns(length: int, count: int) -> Matrix:
    return Matrix(length, count, length, 0, 1)


def _groups(p: Problem, grid: Grid, rows: int) -> Matrix:
    count, length = grid.shape(rows, p.k)
    return _columns(length, count) if p.is_quantised else _ONE_NUMBER


class Operand(NamedTuple):
    role: Role
    dtype: DType | str
    extent: str
    by: By

    def is_stack(self, p: Problem) -> bool:
        return bool(p.experts) and self.by in (By.EXPERT, By.EXPERT_DOWN)

    def array(self, p: Problem) -> tuple[DType, Matrix]:
        """Returns its type, and how it lies in memory."""
        own = p.products[-1] if self.by is By.EXPERT_DOWN else p
        dtype = self.dtype if isinstance(self.dtype, DType) else _TYPES[self.dtype](own)
        extent = _EXTENTS[self.extent](own)
        return dtype, _columns(p.experts * extent.elements, 1) if self.is_stack(p) else extent


class Source(StrEnum):
    """What a call has to give a step. Stored results spell each by its value.

    Those with a row are the caller's arrays. A library call takes the first of them, in order.
    """

    A = "a", Role.INPUT, "a_type", "like_a", By.EXPERT
    B = "b", Role.INPUT, "b_type", "like_b", By.TOKEN
    C = "c", Role.OUTPUT, "c_type", "like_c", By.TOKEN
    BIAS = "bias", Role.BIAS, "bias_type", "each_row", By.EXPERT
    RESIDUAL = "residual", Role.RESIDUAL, "c_type", "like_c", By.TOKEN
    SCALE_A = "scale_a", Role.SCALE, "a_scale_type", "a_groups", By.EXPERT
    SCALE_B = "scale_b", Role.SCALE, DType.FP32, "b_groups", By.TOKEN
    SCALE_C = "scale_c", Role.SCALE, DType.FP32, "one_number", By.CALL
    ZERO_POINTS = "zero_points", Role.ZERO_POINTS, DType.UINT8, "a_groups", By.EXPERT
    # The first product of experts takes those above.
    EXPERT_IDS = "expert_ids", Role.ROUTING, DType.INT32, "each_choice", By.TOKEN
    EXPERT_WEIGHTS = "expert_weights", Role.ROUTING, DType.FP32, "each_choice", By.TOKEN
    DOWN = "down", Role.INPUT, "a_type", "like_a", By.EXPERT_DOWN
    DOWN_BIAS = "down_bias", Role.BIAS, "bias_type", "each_row", By.EXPERT_DOWN
    DOWN_SCALES = "down_scales", Role.SCALE, "a_scale_type", "a_groups", By.EXPERT_DOWN
    DOWN_ZERO_POINTS = "down_zero_points", Role.ZERO_POINTS, DType.UINT8, "a_groups", By.EXPERT_DOWN
    # The launcher supplies the rest: two addresses, two floats and three ints.
    ADDEND = "addend"  # what beta scales: the residual, or else C
    WORKSPACE = "workspace"
    ALPHA = "alpha"
    BETA = "beta"
    TOKENS = "tokens"
    LDB = "ldb"
    LDC = "ldc"

    operand: Operand | None

    def __new__(cls, name: str, *row: Any) -> Self:
        member = str.__new__(cls, name)
        member._value_, member.operand = name, Operand(*row) if row else None
        return member


OPERANDS = {x.value: x.operand for x in Source if x.operand}


def token_bytes(p: Problem) -> dict[str, int]:
    """Returns how far apart two tokens lie, in each operand that goes by token."""
    arrays = {name: x.array(p) for name, x in OPERANDS.items() if x.by is By.TOKEN}
    return {name: dtype.bytes_of(extent.ld) for name, (dtype, extent) in arrays.items()}
