"""Gives each cell of a range a plan, trading speed against the number of intervals."""

import math
from collections.abc import Mapping, Sequence

from tuner.core.plans.plan import Plan, tie_break
from tuner.core.tokens import Counts

# What one more interval must earn: this gain in speed, over a doubling of the count.
INTERVAL_PRICE = 0.0012


def cheapest(cells: Sequence[Counts], times: Sequence[Mapping[Plan, float]]) -> list[Plan]:
    """`times` has the plans that each cell may take, with their times relative to any one plan.

    It minimises the mean logarithm of the time, with every doubling of the count weighed alike.
    """
    costs: dict[Plan, float] = {}  # of the best way to reach this cell and give it that plan
    trail: list[dict[Plan, Plan]] = []  # for each cell and plan, the plan of the cell before
    for cell, options in zip(cells, times, strict=True):
        doublings = math.log2((cell.last + 1) / cell.first)
        leader = _least(costs) if costs else next(iter(options))
        change = costs.get(leader, 0) + INTERVAL_PRICE
        trail.append({x: x if costs.get(x, math.inf) <= change else leader for x in options})
        costs = {
            plan: min(costs.get(plan, math.inf), change) + doublings * math.log(time)
            for plan, time in options.items()
        }
    plans = [_least(costs)]
    for before in reversed(trail[1:]):
        plans.append(before[plans[-1]])
    return plans[::-1]


def _least(costs: Mapping[Plan, float]) -> Plan:
    return min(costs, key=lambda plan: (costs[plan], tie_break(plan)))
