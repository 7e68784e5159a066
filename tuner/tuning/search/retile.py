"""Adapts a plan that won at one token count to another."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from tuner.core.plans.plan import Lt, Plan
from tuner.core.plans.space import Algorithm
from tuner.core.results.result import Result


def heirs(result: Result, algorithms: Mapping[int, Algorithm], tokens: int) -> Iterator[Plan]:
    """Yields a result's leaders, and the library's best two with tiles refitted to the tokens."""
    leaders = result.winner, result.best_library, *result.runners_up
    plans = [*dict.fromkeys(timing.plan for timing in leaders)]
    yield from plans
    for plan in [x for x in plans if isinstance(x, Lt) and x.algo in algorithms][:2]:
        yield from retiled(plan, algorithms[plan.algo], result.problem.n, tokens)


def retiled(plan: Lt, algorithm: Algorithm, won_at: int, tokens: int) -> Iterator[Lt]:
    """Takes the narrowest tile of the same height that needs no more columns than the plan did.

    That keeps the grid, and so the waves, that made the plan win. Few options suit any one tile,
    so the plan's neighbours among them come too.
    """
    if not (size := algorithm.tiles.get(plan.tile)):
        return
    needed = math.ceil(tokens / math.ceil(won_at / size[1]))
    fitting = (
        (other[1], tile)
        for tile, other in algorithm.tiles.items()
        if other and other[0] == size[0] and other[1] >= needed
    )
    if narrowest := min(fitting, default=None):
        for option in (plan.option, plan.option - 1, plan.option + 1):
            if 0 <= option < algorithm.options:
                yield replace(plan, tile=narrowest[1], option=option)
