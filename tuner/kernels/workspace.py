"""Sizes the workspace of a config that names none, so that no call reads its weights twice."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

from tuner.core.plans.gates import most_tokens
from tuner.core.problem import MAX_SIZE, Problem
from tuner.core.target import MAX_WORKSPACE, Conditions
from tuner.kernels.experts import sorted_pairs
from tuner.kernels.linear import scale_modes, widened
from tuner.kernels.prologues import byte_inputs

# Each stream has a workspace, so a longer prefill is better run in shares than given more.
LIMIT = 1 << 30
# The size is part of a result's key, so there are few. They end at the most that a config may name.
_SIZES = [x for i in range(64) if (x := Conditions.workspace_bytes << i) <= MAX_WORKSPACE]


@dataclass(frozen=True, kw_only=True)
class Fitted(Conditions):
    """Each problem has the least size that it needs, and `workspace_bytes` is the largest."""

    @property
    def is_fitted(self) -> bool:
        return True

    def sizes(self, p: Problem) -> dict[int, int]:
        return _sizes(replace(p, n=1)) if p.needs_our_kernels else {MAX_SIZE: _SIZES[0]}


def size_for(problems: Iterable[Problem]) -> int:
    """Returns the workspace of a config that has these problems."""
    return max(Fitted().at(p).workspace_bytes for p in problems)


def size_beyond_limit(p: Problem) -> int | None:
    """Returns the fewest whole GiB that run p in one share, if a config may name so many."""
    sizes = range(LIMIT, MAX_WORKSPACE + 1, 1 << 30)
    return next((x for x in sizes if tokens_at_once(p, x) >= p.n), None)


def tokens_at_once(p: Problem, workspace_bytes: int) -> int:
    """Returns the most that every kind of plan takes in a share, or 0 if the default cannot run."""
    if p.experts:
        return sorted_pairs.tokens_at_once(p, workspace_bytes)
    if p.is_quantised:
        most = widened.tokens_at_once(p, workspace_bytes)
        rounded = scale_modes.tokens_at_once(p, workspace_bytes)
        if p.quantize_inputs and not p.quantization.is_fp8:
            rounded = byte_inputs.tokens_at_once(p, workspace_bytes)
        return min(most, rounded or most)
    return most_tokens(p, workspace_bytes) if p.epilogue.is_gated else MAX_SIZE


@cache
def _sizes(p: Problem) -> dict[int, int]:
    """The limit gives way only to a layer that could not run at all within it."""
    sizes: dict[int, int] = {}
    for size in _SIZES:
        if (tokens := tokens_at_once(p, size)) and size >= LIMIT:
            break
        if tokens > max(sizes, default=0):
            sizes[min(tokens, MAX_SIZE)] = size
    sizes.setdefault(MAX_SIZE, size)
    return sizes
