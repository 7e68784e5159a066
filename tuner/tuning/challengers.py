"""Builds and screens the plans of our own making that may beat the library on a problem."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from tuner import kernels
from tuner.backends.interface import Backend
from tuner.core.launch import Kernel
from tuner.core.plan import Plan, Steps, kernels_of
from tuner.core.result import Effort
from tuner.core.tokens import Subject, TokenRange
from tuner.kernels.family import Brief, Family
from tuner.tuning.contest import Contest
from tuner.tuning.library_calls import search_apart, search_in_place
from tuner.tuning.search.cells import anchors
from tuner.tuning.search.race import fastest_first


@dataclass(frozen=True)
class FamilyBreadth:
    shortlist: int  # variants that the family ranks first
    neighbours: int  # further ones, close to the fastest of those


BREADTH = {
    Effort.QUICK: FamilyBreadth(shortlist=8, neighbours=0),
    Effort.NORMAL: FamilyBreadth(shortlist=36, neighbours=18),
    Effort.EXHAUSTIVE: FamilyBreadth(shortlist=300, neighbours=120),
}
LEADERS = 3
# Screening is good to a few percent, and neighbours gain a few more.
RACE_MARGIN, NEIGHBOUR_MARGIN = 1.03, 1.12


def families_for(subject: Subject, architecture: int) -> list[Family[Any]]:
    """Those that apply to a problem, or to some part of a range."""
    if not isinstance(subject, TokenRange):
        problems = [subject]
    elif subject.axis == "n":
        problems = [*map(subject.at, anchors(subject.counts, Effort.QUICK))]
    else:  # our plans are cut along n, and a weight's gradient has its tokens along k
        problems = []
    for_experts = any(p.experts for p in problems)
    kin = (x for x in kernels.families() if x.for_experts == for_experts)
    return [x for x in kin if any(x.applies(p, architecture) for p in problems)]


class Challenger:
    """One family's part in a sweep. Its shortlist starts to compile at once."""

    def __init__(self, family: Family[Any], brief: Brief, backend: Backend) -> None:
        self.family, self._brief, self._backend = family, brief, backend
        self._breadth = BREADTH[brief.effort]
        self.times: dict[Plan, float] = {}
        self._started: list[Kernel] = []
        self._variants = family.variants(brief)
        self._shortlist = self._start(self._variants[: self._breadth.shortlist])

    def close(self) -> None:
        self._backend.compiler.cancel(self._started)

    def screen(
        self, contest: Contest, to_beat: float, out_of_time: Callable[[], bool]
    ) -> list[Plan]:
        """Returns those that come near that time, fastest first."""
        times = self.times
        variants: dict[Plan, Any] = {}

        def time_each(drafts: dict[Steps, Any]) -> None:
            for draft, variant in drafts.items():
                for plan in (
                    () if out_of_time() else self._finished(draft, contest, to_beat, out_of_time)
                ):
                    times[plan], variants[plan] = contest.screen(plan), variant

        def within(margin: float) -> list[Plan]:
            return [plan for plan in fastest_first(times) if times[plan] < margin * to_beat]

        time_each(self._shortlist)
        if not out_of_time():
            leaders = [variants[plan] for plan in within(NEIGHBOUR_MARGIN)[:LEADERS]]
            time_each(self._start(self._neighbours(leaders)))
        if self.family.crossed and not out_of_time():
            timed = {variants[plan]: time for plan, time in times.items()}
            time_each(self._start(x for x in self.family.crossed(timed) if x not in timed))
        return within(RACE_MARGIN)

    def _start(self, variants: Iterable[Any]) -> dict[Steps, Any]:
        drafts = {self.family.build(self._brief, variant): variant for variant in variants}
        wanted = [kernel for draft in drafts for kernel in kernels_of(draft)]
        self._backend.compiler.start(wanted)
        self._started += wanted
        return drafts

    def _neighbours(self, leaders: list[Any]) -> list[Any]:
        """For each leader, the best-ranked untried variants that differ from it least."""
        chosen: list[Any] = []
        untried = self._variants[self._breadth.shortlist :]
        for leader in leaders:
            close = sorted(untried, key=lambda other: self.family.distance(other, leader))
            chosen += [x for x in close if x not in chosen][: self._breadth.neighbours // LEADERS]
        return chosen

    def _finished(
        self, draft: Steps, contest: Contest, to_beat: float, out_of_time: Callable[[], bool]
    ) -> list[Steps]:
        """The best ways to fill in a draft's library calls, if it has any."""
        if not draft.library_calls:
            return [draft]
        if self._brief.problem.is_quantised:
            return search_in_place(draft, self._brief, contest, to_beat, out_of_time)
        return search_apart(draft, self._brief, self._backend, out_of_time)
