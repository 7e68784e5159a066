"""Reads interleaved rounds: who is ahead, and whether that is more than noise."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import median, quantiles

from tuner.core.plans.plan import Plan, tie_break

# Microseconds a call, for each plan in each round. Times at one index were taken together.
Rounds = Mapping[Plan, Sequence[float]]

MIN_GAIN = 1.01
MAX_LOSS = 1.03
# An idle H100 reaches 5% now and then.
MAX_NOISE = 0.1


def fastest_first(times: Mapping[Plan, float]) -> list[Plan]:
    """Leaves out the plans that could not run, whose time is infinite."""
    ran = (plan for plan, time in times.items() if time < math.inf)
    return sorted(ran, key=lambda plan: (times[plan], tie_break(plan)))


def standings(rounds: Rounds) -> list[Plan]:
    return fastest_first({plan: median(times) for plan, times in rounds.items()})


def speedup(rounds: Rounds, plan: Plan, over: Plan) -> float:
    return median(rounds[over]) / median(rounds[plan])


def beats(rounds: Rounds, challenger: Plan, incumbent: Plan) -> bool:
    """A win beyond noise is 1% ahead at the median, and ahead in at least three rounds of four.

    Rounds are compared in pairs, because a card's clock drifts with its power draw.
    """
    ratios = [old / new for old, new in zip(rounds[incumbent], rounds[challenger], strict=True)]
    gain = min(median(ratios), speedup(rounds, challenger, incumbent))
    return gain >= MIN_GAIN and quantiles(ratios, n=4)[0] > 1


def keeps_up(rounds: Rounds, plan: Plan, with_: Plan) -> bool:
    return speedup(rounds, with_, plan) < MIN_GAIN


def loses(rounds: Rounds, plan: Plan, to: Plan) -> bool:
    return speedup(rounds, to, plan) > MAX_LOSS


def noise(times: Sequence[float]) -> float:
    """Returns how far a plan is from itself a round later. That leaves out a slow drift."""
    return median(max(pair) / min(pair) - 1 for pair in pairwise(times))


def settle(rounds: Rounds, challenger: Plan, *incumbents: Plan | None) -> Plan:
    """The challenger must beat each incumbent in turn beyond noise, or else gives way to it."""
    for incumbent in incumbents:
        if incumbent is not None and not beats(rounds, challenger, incumbent):
            challenger = incumbent
    return challenger
