"""Builds and screens our own plans for a problem, in waves, for as long as they may gain."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from tuner import kernels
from tuner.backends.interface import Backend
from tuner.core.plans.launch import Kernel
from tuner.core.plans.plan import DEFAULT, Plan, Steps, kernels_of
from tuner.core.problem import Problem
from tuner.core.results.result import Effort, Key
from tuner.core.target import Conditions
from tuner.core.tokens import Subject, TokenRange
from tuner.kernels.cards import HOPPER
from tuner.kernels.family import Family, KernelRequest
from tuner.tuning.library_calls import fill_in
from tuner.tuning.measure.referee import Referee
from tuner.tuning.requests import request_for
from tuner.tuning.scopes import sweeps_of
from tuner.tuning.search.rounds import fastest_first


@dataclass(frozen=True)
class FamilyBreadth:
    shortlist: int  # variants that the family ranks first
    reserves: int  # those that it ranks next
    neighbours: int  # further ones, close to the fastest so far


BREADTH = {
    Effort.QUICK: FamilyBreadth(shortlist=8, reserves=0, neighbours=0),
    Effort.NORMAL: FamilyBreadth(shortlist=16, reserves=20, neighbours=18),
    Effort.EXHAUSTIVE: FamilyBreadth(shortlist=300, reserves=0, neighbours=120),
}
LEADERS = 3
# How far behind the best plan a family may be, and still get each further wave.
RESERVE_MARGIN, NEIGHBOUR_MARGIN = 1.25, 1.12
SCREEN_MARGIN = 1.03  # how far off a screening may be


def families_for(
    subject: Subject, architecture: int, is_invariant: bool = False
) -> list[Family[Any]]:
    """Returns the families that apply to a problem, or to some part of a range."""
    if isinstance(subject, TokenRange) and subject.axis != "n":
        return []  # our plans are cut along n, and a weight's gradient has its tokens along k
    problems = [x.problem for x in sweeps_of(subject, Effort.QUICK)]
    for_experts = any(p.experts for p in problems)
    kind = for_experts, is_invariant
    kin = (x for x in kernels.families() if (x.for_experts, x.is_invariant) == kind)
    return [x for x in kin if any(x.applies(p, architecture) for p in problems)]


def families_lacking(keys: Sequence[Key], architecture: int) -> list[Family[Any]]:
    """Returns those that Hopper would try on one of these, and that this card can try on none."""
    own, all_ = (
        [f for subject, x in keys for f in families_for(subject, card, x.batch_invariant)]
        for card in (architecture, HOPPER)
    )
    return [x for x in dict.fromkeys(all_) if x not in own]


def ranked_kernels(family: Family[Any], request: KernelRequest) -> list[Kernel]:
    """Returns the kernels of the waves that do not depend on any time."""
    breadth = BREADTH[request.effort]
    variants = _variants(family, request)[: breadth.shortlist + breadth.reserves]
    return [kernel for x in variants for kernel in kernels_of(family.build(request, x))]


def baseline_plans(
    problem: Problem, backend: Backend, conditions: Conditions, ragged: bool = False
) -> dict[str, list[Steps]]:
    """Returns the plans of each baseline family, best first. The library may refuse any."""
    plans = {}
    families = families_for(problem, backend.compiler.architecture, conditions.batch_invariant)
    for family in (x for x in families if x.baseline):
        request = request_for(problem, backend, conditions, Effort.NORMAL, ragged)
        plans[family.name] = [family.build(request, x) for x in family.variants(request)]
    return plans


@lru_cache(maxsize=128)  # ranking thousands of variants takes as long as screening a wave
def _variants(family: Family[Any], request: KernelRequest) -> Sequence[Any]:
    return family.variants(request)


class FamilySearch:
    """Chooses and screens one family's waves. Its shortlist starts to compile at once."""

    def __init__(self, family: Family[Any], request: KernelRequest, backend: Backend) -> None:
        self.family, self._request, self._backend = family, request, backend
        self._breadth = BREADTH[request.effort]
        self.times: dict[Plan, float] = {}
        self._variant_of: dict[Plan, Any] = {}
        self._started: list[Kernel] = []
        self._variants = _variants(family, request)
        self._wave = self._start(self._variants[: self._breadth.shortlist])
        self._later = iter((self._reserves, self._neighbours, self._crossed))

    def close(self) -> None:
        self._backend.compiler.cancel(self._started)

    def screen(self, referee: Referee, to_beat: float, out_of_time: Callable[[], bool]) -> None:
        """Times the wave that was started."""
        for draft, variant in self._wave.items():
            if not out_of_time():
                plans = fill_in(draft, self._request, self._backend, referee, to_beat, out_of_time)
                for plan in plans:
                    self.times[plan], self._variant_of[plan] = referee.screen(plan), variant

    def start_next(self, to_beat: float) -> bool:
        """Starts to compile the next wave, if one is worth it."""
        for wave in self._later:
            self._wave = self._start(wave(to_beat))
            if self._wave:
                return True
        return False

    def _start(self, variants: Iterable[Any]) -> dict[Steps, Any]:
        drafts = {self.family.build(self._request, variant): variant for variant in variants}
        wanted = [kernel for draft in drafts for kernel in kernels_of(draft)]
        self._backend.compiler.start(wanted)
        self._started += wanted
        return drafts

    def _reserves(self, to_beat: float) -> Sequence[Any]:
        if RESERVE_MARGIN * to_beat < min(self.times.values(), default=0) < math.inf:
            return []
        return self._variants[self._breadth.shortlist :][: self._breadth.reserves]

    def _neighbours(self, to_beat: float) -> list[Any]:
        """Returns, for each leader, the best-ranked untried variants that differ from it least."""
        chosen: list[Any] = []
        untried = self._variants[self._breadth.shortlist + self._breadth.reserves :]
        for plan in fastest_first(self.times)[:LEADERS]:
            if self.times[plan] < NEIGHBOUR_MARGIN * to_beat:
                leader = self._variant_of[plan]
                close = sorted(untried, key=lambda other: self.family.distance(other, leader))
                fresh = [x for x in close if x not in chosen]
                chosen += fresh[: self._breadth.neighbours // LEADERS]
        return chosen

    def _crossed(self, _to_beat: float) -> list[Any]:
        if not self.family.crossed:
            return []
        timed = {self._variant_of[plan]: time for plan, time in self.times.items()}
        return [x for x in self.family.crossed(timed) if x not in timed]


def screen_waves(
    searches: Sequence[FamilySearch],
    request: KernelRequest,
    referee: Referee,
    library: Sequence[Plan],  # fastest first
    out_of_time: Callable[[], bool],
) -> Iterator[bool]:
    """Screens a wave of each family in each step, and starts to compile the next.

    After each step it yields whether a right plan of ours clearly outruns the library.
    """
    if not searches:
        return
    library_us = best_us = referee.screen(next(filter(referee.is_right, library), DEFAULT))
    floor_us = referee.bench.screen_reading() if _stops_at_floor(request) else 0
    while searches:
        for each in searches:
            each.screen(referee, best_us, out_of_time)
            # A plan that skips work looks fast, and must not end the search for a right one.
            ahead = (x for x in fastest_first(each.times) if each.times[x] < best_us)
            if best := next(filter(referee.is_right, ahead), None):
                best_us = each.times[best]
        is_done = best_us <= floor_us or out_of_time()
        searches = [] if is_done else [each for each in searches if each.start_next(best_us)]
        yield SCREEN_MARGIN * best_us < library_us


def rivals_of(library: Plan, searches: Sequence[FamilySearch], referee: Referee) -> list[Plan]:
    """Returns the plans of ours that screened near enough to race that one, fastest first."""
    times = {plan: time for each in searches for plan, time in each.times.items()}
    limit = SCREEN_MARGIN * referee.screen(library) if times else 0
    return [plan for plan in fastest_first(times) if times[plan] < limit]


def _stops_at_floor(request: KernelRequest) -> bool:
    """Overlap and a warm cache can beat a plain read, and experts read only some of the weights."""
    may_beat_it = request.overlap or request.conditions.cache == "warm" or request.problem.experts
    return not may_beat_it and request.effort is not Effort.EXHAUSTIVE
