"""A GEMM as one line of a log tells it, and what the readers of lines share."""

from dataclasses import replace
from typing import Any, NamedTuple

from tuner.core.dtypes import DType, parse_dtype
from tuner.core.errors import InputError
from tuner.core.problem import Problem
from tuner.core.problem_fields import Op
from tuner.core.weight_format import UNQUANTISED, WeightFormat

CUT_SHORT = "the line is cut short or has an unknown form"
UNENDED = "the line has no newline, so it may be cut short; if it is whole, add one"


class LoggedGemm(NamedTuple):
    problem: Problem
    microseconds: float = 0  # if the log has a time
    assumed: tuple[str, ...] = ()  # where the problem may differ from the call
    # An older release's lines end here, and so may one that was cut. `assumed` says what it lacks.
    ends_early: bool = False

    @property
    def cost_us(self) -> float:
        return self.microseconds or self.problem.nominal_us


def logged(m: int, n: int, k: int, transa: Op, transb: Op, **rest: Any) -> Problem:
    """A single column's leading dimension is never used, so programs pass anything for it."""
    columns = {"lda": k if transa == "N" else m, "ldb": n if transb == "N" else k, "ldc": n}
    used = {key: value for key, value in rest.items() if columns.get(key) != 1}
    return Problem.of(m, n, k, transa, transb, **used)


def quantised(problem: Problem, quantization: WeightFormat) -> Problem:
    """Gives the problem scales by channel or block, which only a linear layer can have."""
    if quantization == UNQUANTISED:
        return problem
    fits = problem.dtype is problem.a_dtype is quantization.dtype and not problem.out_dtype.is_fp8
    require(fits, f"{quantization} on types other than e4m3 inputs")
    layout = problem.transa, problem.transb, problem.batch, problem.lda
    require(layout == ("T", "N", 1, problem.k), f"{quantization}, outside a linear layer,")
    return replace(problem, quantization=quantization)


def logged_dtype(name: str, spelling: str) -> DType:
    """`name` is the log's word for the type, and `spelling` one that we know."""
    try:
        return parse_dtype(spelling)
    except InputError:
        raise InputError(f"the type {name[:60]} is not supported") from None


def about_bias(problem: Problem, dtype: str | None) -> tuple[str, ...]:
    """A problem has no field for its bias's type, which follows from the output's."""
    differs = problem.epilogue.has_bias and dtype not in (None, problem.bias_dtype)
    return (f"a bias in {dtype} is taken as {problem.bias_dtype}",) if differs else ()


def require(supported: object, what: str) -> None:
    if not supported:
        raise InputError(f"{what[:60]} is not supported")
