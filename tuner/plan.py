"""The ways to run a problem."""

from dataclasses import dataclass
from typing import Literal

# Values of cublasLtReductionScheme_t. The other schemes add partial sums in the output's type.
NO_REDUCTION = 0
REDUCE_IN_ACCUMULATOR = 2


@dataclass(frozen=True, kw_only=True)
class Default:
    """`cublasGemmEx`, or its strided twin, left to choose for itself."""

    kind: Literal["default"] = "default"


@dataclass(frozen=True, kw_only=True)
class Classic:
    """`cublasGemmEx`, or its strided twin, with a `cublasGemmAlgo_t` value."""

    kind: Literal["classic"] = "classic"
    algo: int


@dataclass(frozen=True, kw_only=True)
class Lt:
    """A cuBLASLt algorithm, as the nine attributes that rebuild it, in the library's order."""

    kind: Literal["lt"] = "lt"
    algo: int
    tile: int = 0
    split_k: int = 1
    reduction: int = NO_REDUCTION
    swizzle: int = 0
    option: int = 0
    stages: int = 0
    inner_shape: int = 0
    cluster: int = 0


Plan = Default | Classic | Lt
DEFAULT = Default()


def tie_break(plan: Plan) -> tuple[object, ...]:
    """A sort key that orders equally fast plans the same way each time."""
    return (plan != DEFAULT, *vars(plan).values())
