"""Stands in for a peer that was not timed, with the least time that cuBLAS could take."""

from collections.abc import Iterator
from functools import partial

from tuner.core.peers import given_peers, has_peer, plain_products
from tuner.core.problem import LAUNCH_US, Problem
from tuner.core.results.result import Outcome, Peer, Results
from tuner.core.target import Conditions, Target
from tuner.core.tokens import as_range
from tuner.kernels.prologues.byte_inputs import rated_type


class Bound(Peer):
    """The winner's speed-up is at least this."""


def with_bounds(results: Results, target: Target) -> Results:
    # An 8-bit layer's own ceiling is twice cuBLAS's in 16 bits, so it makes a loose bound.
    peak = max(_peaks_in_16_bits(results, target), default=None)
    return {
        key: given_peers(result, partial(_peer_or_bound, result.conditions, peak))
        for key, result in results.items()
    }


def least_us(p: Problem, conditions: Conditions, tflop_per_s: float, gb_per_s: float) -> float:
    """Only cold weights are sure to come from memory."""
    from_memory = p.weight_bytes if conditions.cache == "cold" else 0
    return LAUNCH_US + max(p.flops / tflop_per_s / 1e6, from_memory / gb_per_s / 1e3)


def _peaks_in_16_bits(results: Results, target: Target) -> Iterator[float]:
    for result in results.values():
        if rated_type(as_range(result.key[0]).problem, target.capability).is_half:
            yield from (x.rates.ceiling_tflop_per_s for x in result.outcomes if x.rates)


def _peer_or_bound(
    conditions: Conditions, peak: float | None, p: Problem, outcome: Outcome
) -> Peer | None:
    if outcome.peer or not (rates := outcome.rates) or not has_peer(p, conditions):
        return outcome.peer
    plain, limits = plain_products(p), (peak or rates.ceiling_tflop_per_s, rates.ceiling_gb_per_s)
    least = plain.microseconds(lambda x: least_us(x, conditions, *limits))
    return Bound(plain.words, least / outcome.winner.microseconds)
