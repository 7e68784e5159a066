"""How a library runs a gated layer: its product goes to the workspace, and a kernel finishes it.

`gates.hpp` is the same in C++.
"""

import math
from dataclasses import replace
from typing import NamedTuple

from tuner.core.problem import Problem

TILE = 128  # tokens


class Shares(NamedTuple):
    product: Problem  # of as many tokens as the workspace holds
    firsts: list[int]  # each product's first token. The last overlaps, so that all are alike.
    scratch_bytes: int


def most_tokens(p: Problem, workspace_bytes: int) -> int:
    """The library keeps an eighth of the workspace."""
    most = workspace_bytes // 2048 * 7 * 256 // p.out_dtype.bytes_of(p.m)
    return most if most < TILE else most // TILE * TILE


def shares_of(p: Problem, workspace_bytes: int) -> Shares:
    count = math.ceil(p.n / most_tokens(p, workspace_bytes))
    tokens = math.ceil(p.n / count)
    return Shares(
        replace(p.ungated, n=tokens),
        [min(first, p.n - tokens) for first in range(0, p.n, tokens)],
        math.ceil(p.out_dtype.bytes_of(p.m * tokens) / 256) * 256,
    )
