"""How many tokens of a gated layer's product a workspace holds. `steps.hpp` is the same in C++."""

import math

from tuner.core.plans.sharing import TILE
from tuner.core.problem import Problem


def most_tokens(p: Problem, workspace_bytes: int) -> int:
    """Returns the most that fit, when the library keeps an eighth of the workspace."""
    most = workspace_bytes // 2048 * 7 * 256 // p.out_dtype.bytes_of(p.m)
    return most if most < TILE else most // TILE * TILE


def even_share(p: Problem, workspace_bytes: int) -> int:
    """Returns the tokens in each of the fewest shares that are all alike."""
    return math.ceil(p.n / math.ceil(p.n / most_tokens(p, workspace_bytes)))
