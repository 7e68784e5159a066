"""Screens every family's plans on one problem, for as long as they may still gain."""

import math
from collections.abc import Callable, Sequence

from tuner.core.plans.plan import DEFAULT, Plan
from tuner.core.results.result import Effort
from tuner.kernels.family import KernelRequest
from tuner.tuning.challengers import Challenger
from tuner.tuning.contest import Contest
from tuner.tuning.search.race import fastest_first

SCREEN_MARGIN = 1.03  # how far off a screening may be


class Challenge:
    def __init__(
        self,
        challengers: Sequence[Challenger],
        request: KernelRequest,
        contest: Contest,
        library: Sequence[Plan],  # fastest first
        out_of_time: Callable[[], bool],
    ) -> None:
        self._challengers, self._contest, self._out_of_time = challengers, contest, out_of_time
        self._request, self._library = request, library
        self._library_us = self._best_us = math.inf
        self._floor_us = 0.0
        self._waiting: list[Challenger] | None = None  # until the shortlists are screened

    def screen_shortlists(self) -> list[Challenger]:
        """Returns those whose next wave now compiles."""
        if self._challengers:
            best = next(filter(self._contest.is_right, self._library), DEFAULT)
            self._library_us = self._best_us = self._contest.screen(best)
            if _stops_at_floor(self._request):
                self._floor_us = self._contest.bench.screen_reading()
        self._waiting = self._advance(self._challengers)
        return self._waiting

    @property
    def outruns_library(self) -> bool:
        return SCREEN_MARGIN * self._best_us < self._library_us

    def finish(self, library: Plan) -> list[Plan]:
        """Returns the plans that come near that one, fastest first."""
        waiting = self.screen_shortlists() if self._waiting is None else self._waiting
        while waiting:
            waiting = self._advance(waiting)
        times = {plan: time for each in self._challengers for plan, time in each.times.items()}
        limit = SCREEN_MARGIN * self._contest.screen(library) if times else 0
        return [plan for plan in fastest_first(times) if times[plan] < limit]

    def _advance(self, challengers: Sequence[Challenger]) -> list[Challenger]:
        """Screens a wave of each, and returns those that have started another."""
        for each in challengers:
            each.screen(self._contest, self._best_us, self._out_of_time)
            # A plan that skips work looks fast, and must not end the search for a right one.
            ahead = (x for x in fastest_first(each.times) if each.times[x] < self._best_us)
            if best := next(filter(self._contest.is_right, ahead), None):
                self._best_us = each.times[best]
        if self._best_us <= self._floor_us or self._out_of_time():
            return []
        return [each for each in challengers if each.start_next(self._best_us)]


def _stops_at_floor(request: KernelRequest) -> bool:
    """Overlap and a warm cache can beat a plain read, and experts read only some of the weights."""
    is_plain = request.conditions.cache == "cold" and not (
        request.overlap or request.problem.experts
    )
    return is_plain and request.effort is not Effort.EXHAUSTIVE
