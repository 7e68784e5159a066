"""The order of a layer's sums. Stored results have it built in, so it is part of their format."""

from typing import NamedTuple

from tuner.core.plans.sharing import GRAIN
from tuner.core.problem import Problem
from tuner.kernels.cards import HOPPER
from tuner.kernels.linear import pipeline
from tuner.kernels.linear.ring_shape import RingShape
from tuner.kernels.prologues.byte_inputs import can_stage, tokens_at_once

_STEP = 128  # values of k, of which each part has a whole number
_LEAST_PART = 512
# By the most outputs that they suit. Fewer rows leave SMs idle unless k is cut, but each cut costs
# at many tokens. 4-bit weights gain most, since a block's warps are busy decoding them.
_SPLITS = {
    4: {1536: (4, 1), 4096: (2, 2), 8192: (2, 1)},
    8: {1536: (4, 1), 4095: (2, 1)},
    16: {},  # The library's plans may then have the same bits, and it leads at many tokens.
}


class Order(NamedTuple):
    """K is cut into equal parts, each of which is summed from its start.

    Each `inner` neighbours are then added from the left, and so are the `outer` results.
    """

    outer: int = 1
    inner: int = 1
    rounds_x: bool = False

    @property
    def parts(self) -> int:
        return self.outer * self.inner

    def splits(self, architecture: int) -> set[tuple[int, int]]:
        """Returns each count of blocks and of teams that adds up the parts in this way."""
        if self.inner > 1:
            return {(self.outer, self.inner)}
        return {(1, self.outer), (self.outer, 1)} if architecture == HOPPER else {(1, self.outer)}

    def is_kept_by(self, p: Problem, s: RingShape) -> bool:
        """Says whether a shape with one of the `splits` also cuts k at the same places."""
        return self.parts == 1 or s.steps(p) // s.teams * s.depth * self.parts == p.k


def order_of(p: Problem, architecture: int) -> Order:
    """It depends on no token count and no time, so that a layer has the same bits in any config."""
    rounds_x = p.quantize_inputs and can_stage(p, architecture)
    rounds_x = rounds_x and (architecture == HOPPER or not p.quantization.is_fp8)
    # Bytes that are widened keep the warps as busy as 4 bits do.
    is_decoded = p.is_quantised and p.dtype.is_half and not rounds_x
    splits = _SPLITS[4 if is_decoded else p.a_dtype.bits]
    outer, inner = next((x for most, x in splits.items() if p.m <= most), (1, 1))
    if architecture != HOPPER:  # which alone has clusters
        outer, inner = min(outer, 2), 1
    for order in (Order(outer, inner, rounds_x), Order(min(outer, 2), 1, rounds_x)):
        if p.k % (order.parts * _STEP) == 0 and p.k >= order.parts * _LEAST_PART:
            return order
    return Order(rounds_x=rounds_x)


def obstacle_to(p: Problem, workspace_bytes: int | None = None) -> str:
    """Says why no plan of ours can be held to one order, if so."""
    if not (p.dtype.is_half or p.is_quantised):
        return f"takes 16-bit or quantised weights, and not {p.a_dtype}"
    if not all(pipeline.can_copy(x, HOPPER) for x in p.products):
        return "needs rows of the weights and of x that are multiples of 16 bytes"
    is_cramped = workspace_bytes is not None and tokens_at_once(p, workspace_bytes) < GRAIN
    if is_cramped and order_of(p, HOPPER).rounds_x:
        return f"needs a `workspace` in which to round {GRAIN} tokens"
    return ""
