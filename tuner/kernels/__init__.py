"""Plans of our own making, in families. Pure, like the search."""

from functools import cache
from importlib import import_module
from typing import Any

from tuner.kernels.family import Family

# Modules of this package, each with a `FAMILY`.
_MODULES = [
    "linear.small_batch",
    "linear.pipeline",
    "linear.pieces",
    "linear.rounded",
    "linear.scale_modes",
    "linear.widened",
    "experts.pairs",
    "experts.tiles",
    "experts.rounded",
    "invariant.linear",
    "invariant.pairs",
    "invariant.experts",
    "invariant.rounded",
]


@cache
def families() -> tuple[Family[Any], ...]:
    return tuple(import_module(f"{__name__}.{name}").FAMILY for name in _MODULES)
