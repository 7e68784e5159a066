"""Lets a plan whose tail is slow keep the counts that need none.

cuBLASLt's FP8 product takes tokens in fours, so at other counts its output is padded and copied
out. Where that costs more than the product gains, the band takes those counts in the same plan.
"""

from tuner.core.plans.plan import Plan, Steps
from tuner.kernels.prologues.byte_inputs import rounds_x
from tuner.tuning.ranges.bench import FEW_TOKENS, RangeBench
from tuner.tuning.ranges.screen import Cell


def end_with_band(cell: Cell, bench: RangeBench) -> bool:
    """Makes the band the tail of a cell's plans, and says whether that changed its baseline."""
    band, p = bench.band_at(cell.counts.last), bench.tokens.problem
    if not band or cell.default_fault or cell.counts.last <= FEW_TOKENS:
        return False

    def ended(plan: Plan) -> Plan:
        if not isinstance(plan, Steps) or not plan.sharing.tail_steps or plan in cell.stored:
            return plan
        # A check allows for rounding by the plan as a whole, so both parts must round alike.
        return plan.with_tail(band) if rounds_x(p, plan) == rounds_x(p, band) else plan

    before, cell.baseline = cell.baseline, ended(cell.baseline)
    cell.times = {ended(plan): time for plan, time in cell.times.items()}
    return cell.baseline != before
