"""Plans of our own making, in families. Pure, like the search.

A plan is a list of steps, which a launcher runs without knowing its family. Each kernel's header in
`templates/kernels/` describes its choices. A model ranks their combinations, and the best few are
timed. Sums are in fp32 and in a fixed order, with no atomics, so equal inputs give equal bits.

    small_batch   With few tokens, a layer takes as long as reading its weights does.
    pipeline      From about 16 tokens, loading x for every warp would cost more than the weights.
                  It copies with cp.async: TMA is barely faster, and has tensor maps to encode.
                  Its ring may fill an SM's shared memory, since asking for that delays nothing.
    rounded       Rounds x first, while a pipeline fetches its weights. With hundreds of tokens a
                  pipeline spends too long on scales, and `byte_tiles` takes over. On plain FP8
                  cuBLASLt is as fast as those, but they fuse a gate and take any token count.
    scale_modes   Rounds x for cuBLASLt. With the library's own choice it is the FP8 baseline.
    widened       Moves five times the bytes of 8-bit weights, and nine times those of 4-bit ones.
    pieces        Never splits the tokens, since a second part would read the weights again.

On Hopper each of an experts plan's launches starts while the one before it ends. That needs no
promise from the user, except for the first.
"""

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
