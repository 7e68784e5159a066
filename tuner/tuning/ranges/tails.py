"""Lets a plan whose tail is slow keep the counts that need none.

cuBLASLt's FP8 product takes tokens in fours, so at other counts its output is padded and copied
out. Where that costs more than the product gains, a band can be the tail of the same plan.
"""

from collections.abc import Iterator
from dataclasses import replace

from tuner.core.plans.plan import Plan, Steps
from tuner.core.plans.sharing import TILE
from tuner.core.problem import Problem
from tuner.kernels.prologues.byte_inputs import rounds_x
from tuner.tuning.ranges.bench import FEW_TOKENS, RangeBench
from tuner.tuning.ranges.screen import Cell


def with_each_tail(cell: Cell, bench: RangeBench) -> Iterator[Cell]:
    """Yields the cell, and then copies in which a band is the tail of its plans."""
    yield cell
    p, stored = bench.tokens.problem, {x: t for x, t in cell.times.items() if x in cell.stored}
    for band in _bands(cell, bench):
        if (baseline := _with_tail(p, cell.baseline, band)) != cell.baseline:
            times = {_with_tail(p, plan, band): time for plan, time in cell.times.items()}
            yield replace(cell, baseline=baseline, times=times | stored)


def _bands(cell: Cell, bench: RangeBench) -> list[Steps]:
    """A band that takes the whole call ties with the default. Else a short tail costs least."""
    last = cell.counts.last
    if last <= FEW_TOKENS or cell.default_fault or not (own := bench.band_at(last)):
        return []
    short = bench.band_at(TILE) if last > own.tokens_at_once else None
    return [x for x in (short, own) if x and x not in bench.barred(cell.counts)]


def _with_tail(p: Problem, plan: Plan, band: Steps) -> Plan:
    """A check allows for rounding by the plan as a whole, so both parts must round alike."""
    if not (isinstance(plan, Steps) and plan.sharing.tail_steps):
        return plan
    return plan.with_tail(band) if rounds_x(p, plan) == rounds_x(p, band) else plan
