"""Takes a call of Inductor's code straight to its kernel, once one like it has been checked.

Outside a graph a step waits on the host, and a call's whole path is slower than PyTorch's own.
"""

import math
from typing import Any

from tuner.core.errors import PlanError
from tuner.core.plans.plan import Plan, Steps
from tuner.runtime import streams
from tuner.runtime.layer import Layer
from tuner.runtime.routes import Route


def is_quick(plan: Plan | None) -> bool:
    """Tells whether a plan is just one launch of ours, with no workspace."""
    return isinstance(plan, Steps) and plan.is_one_kernel and not plan.scratch_bytes


class ShortCuts:
    """One layer's. The compiler's `facts` and the token count stand for all of a call's layouts."""

    def __init__(self, layer: Layer) -> None:
        self._layer, self._lock = layer, layer.table.dispatcher.lock
        self._routes: dict[tuple[str, int], Route | None] = {}

    def run(self, facts: str, tokens: int, given: tuple[Any, ...]) -> bool:
        """Returns False, with nothing done, if the call needs the whole path."""
        if (key := (facts, tokens)) not in self._routes:
            self._routes[key] = self._quick_route(given) if facts else None
        if not (route := self._routes[key]):
            return False
        addresses, way = [0 if x is None else x.data_ptr() for x in given], route.ways[0]
        if math.gcd(way.alignment, *addresses) != way.alignment:
            return False
        place = addresses[0], streams.current_of(given[0]), 0
        call = self._layer.arguments(route, given, addresses, place)
        try:
            with self._lock:
                way.runner.launch(way.plan, call)
        except PlanError:  # The caller knows what is next best.
            return False
        return True

    def _quick_route(self, given: tuple[Any, ...]) -> Route | None:
        route = self._layer.route_of(given)
        return route if route and route.ways and is_quick(route.ways[0].plan) else None
