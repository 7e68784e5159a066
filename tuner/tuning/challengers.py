"""Builds and screens the plans of our own making that may beat the library on a problem."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from tuner import kernels
from tuner.backends.interface import Backend
from tuner.core.plans.launch import Kernel
from tuner.core.plans.plan import Plan, Steps, kernels_of
from tuner.core.results.result import Effort
from tuner.core.tokens import Subject, TokenRange
from tuner.kernels.family import Family, KernelRequest
from tuner.tuning.contest import Contest
from tuner.tuning.library_calls import search_apart, search_in_place
from tuner.tuning.scopes import sweeps_of
from tuner.tuning.search.race import fastest_first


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


def families_for(subject: Subject, architecture: int) -> list[Family[Any]]:
    """Those that apply to a problem, or to some part of a range."""
    if isinstance(subject, TokenRange) and subject.axis != "n":
        return []  # our plans are cut along n, and a weight's gradient has its tokens along k
    problems = [x.problem for x in sweeps_of(subject, Effort.QUICK)]
    for_experts = any(p.experts for p in problems)
    kin = (x for x in kernels.families() if x.for_experts == for_experts)
    return [x for x in kin if any(x.applies(p, architecture) for p in problems)]


def ranked_kernels(family: Family[Any], request: KernelRequest) -> list[Kernel]:
    """Those of a challenger's waves that do not depend on any time."""
    breadth = BREADTH[request.effort]
    variants = _variants(family, request)[: breadth.shortlist + breadth.reserves]
    return [kernel for x in variants for kernel in kernels_of(family.build(request, x))]


@lru_cache(maxsize=128)  # ranking thousands of variants takes as long as screening a wave
def _variants(family: Family[Any], request: KernelRequest) -> Sequence[Any]:
    return family.variants(request)


class Challenger:
    """One family's part in a sweep, in waves. Its shortlist starts to compile at once."""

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

    def screen(self, contest: Contest, to_beat: float, out_of_time: Callable[[], bool]) -> None:
        """Times the wave that was started."""
        wave, self._wave = self._wave, {}
        for draft, variant in wave.items():
            if not out_of_time():
                for plan in self._finished(draft, contest, to_beat, out_of_time):
                    self.times[plan], self._variant_of[plan] = contest.screen(plan), variant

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
        times = [self.times[plan] for plan in fastest_first(self.times)]
        if times and times[0] > RESERVE_MARGIN * to_beat:
            return []
        return self._variants[self._breadth.shortlist :][: self._breadth.reserves]

    def _neighbours(self, to_beat: float) -> list[Any]:
        """For each leader, the best-ranked untried variants that differ from it least."""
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

    def _finished(
        self, draft: Steps, contest: Contest, to_beat: float, out_of_time: Callable[[], bool]
    ) -> list[Steps]:
        """The best ways to fill in a draft's library calls, if it has any."""
        if not draft.library_calls:
            return [draft]
        if self._request.problem.is_quantised:
            return search_in_place(draft, self._request, contest, to_beat, out_of_time)
        return search_apart(draft, self._request, self._backend, out_of_time)
