"""What cuBLAS would multiply for a layer whose default is a plan of ours."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from tuner.core.dtypes import DType
from tuner.core.problem import Problem
from tuner.core.results.result import Outcome, Peer, RangeResult, Result
from tuner.core.target import Conditions
from tuner.core.weight_format import UNQUANTISED


class PlainProducts(NamedTuple):
    """A layer's products alone, on 16-bit weights. Nothing gates, sorts or adds up experts."""

    problems: list[Problem]
    calls: float  # of each, for one of the layer. A whole batch can be more than it reaches.
    words: str

    def microseconds(self, time_of: Callable[[Problem], float]) -> float:
        """Returns their time in one call of the layer."""
        return self.calls * sum(map(time_of, self.problems))


def has_peer(p: Problem, conditions: Conditions) -> bool:
    """Says whether a user would run something other than the default without us."""
    return p.is_beyond_library or conditions.batch_invariant


def given_peers(
    result: Result | RangeResult, peer_of: Callable[[Problem, Outcome], Peer | None]
) -> Result | RangeResult:
    """Gives each outcome its peer, at the size at which it was timed."""
    if isinstance(result, Result):
        return replace(result, peer=peer_of(result.problem, result))
    intervals = (replace(x, peer=peer_of(result.range.at(x.timed_at), x)) for x in result.intervals)
    return replace(result, intervals=(*intervals,))


def plain_products(p: Problem) -> PlainProducts:
    dtype = next(x for x in (p.dtype, p.out_dtype, DType.BF16) if x.is_half)
    if not p.experts:
        plain = replace(p.ungated, dtype=dtype, quantization=UNQUANTISED, quantize_inputs=False)
        return PlainProducts([plain], 1, f"cuBLAS on {dtype} weights")
    touched = p.router.touched(p.n)
    batch = max(1, round(touched))
    tokens = max(1, round(p.router.pairs(p.n) / touched))
    batches = [Problem.of(x.m, tokens, x.k, "T", dtype=dtype, batch=batch) for x in p.products]
    return PlainProducts(batches, touched / batch, f"cuBLAS on a batch of {dtype} experts")
