"""Lets a plan whose tail is slow keep the counts that need none.

cuBLASLt's FP8 product takes tokens in fours, so at other counts its output is padded and copied
out. Where that costs more than the product gains, a band can be the tail of the same plan.
"""

from collections.abc import Iterator

from tuner.core.plans.plan import Plan, Steps
from tuner.core.plans.sharing import TILE
from tuner.core.problem import Problem
from tuner.kernels.prologues.byte_inputs import rounds_x
from tuner.tuning.ranges.bench import FEW_TOKENS, RangeBench
from tuner.tuning.ranges.screen import Cell


def with_each_tail(cell: Cell, bench: RangeBench) -> Iterator[Cell]:
    """Yields the cell as it is, and then again each time that its plans have got another tail."""
    baseline, times, p = cell.baseline, dict(cell.times), bench.tokens.problem
    yield cell
    for band in _bands(cell, bench):
        if (ended := _ended(p, baseline, band)) != baseline:
            cell.baseline = ended
            cell.times = {_ended(p, plan, band): time for plan, time in times.items()}
            cell.times |= {plan: times[plan] for plan in cell.stored if plan in times}
            yield cell


def _bands(cell: Cell, bench: RangeBench) -> list[Steps]:
    """A band that takes the whole call ties with the default. Else a short tail costs least."""
    last = cell.counts.last
    if last <= FEW_TOKENS or cell.default_fault or not (own := bench.band_at(last)):
        return []
    short = bench.band_at(TILE) if last > own.tokens_at_once else None
    return [short, own] if short else [own]


def _ended(p: Problem, plan: Plan, band: Steps) -> Plan:
    """A check allows for rounding by the plan as a whole, so both parts must round alike."""
    if not (isinstance(plan, Steps) and plan.sharing.tail_steps):
        return plan
    return plan.with_tail(band) if rounds_x(p, plan) == rounds_x(p, band) else plan
