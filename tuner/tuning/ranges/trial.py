"""Decides each cell's plans. A plan keeps a cell only by winning, and being right, inside it.

It must win twice at each witness: in a short burst, and under a load that lowers the clock.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count, groupby
from statistics import geometric_mean
from typing import NamedTuple

from tuner.core.errors import TunerError
from tuner.core.plans.plan import DEFAULT, Plan, is_ours
from tuner.core.results.result import Evidence
from tuner.core.tokens import Counts
from tuner.tuning.challengers import families_for
from tuner.tuning.measure.bench import SHORT_ROUND_US, LineUp
from tuner.tuning.ranges.arena import Arena
from tuner.tuning.ranges.survey import Survey
from tuner.tuning.search.cells import witnesses
from tuner.tuning.search.intervals import cheapest
from tuner.tuning.search.race import MIN_GAIN, Rounds, beats, keeps_up, speedup

# After so many choices have been tried, only the plans that have passed are left in.
ATTEMPTS = 3
BURST_ROUNDS = 5


class Choice(NamedTuple):
    survey: Survey
    library: Plan  # its best
    winner: Plan


@dataclass(frozen=True)
class _Claim:
    """That a plan should take a cell from its holder."""

    survey: Survey
    plan: Plan
    holder: Plan
    usual: Plan  # another that it must beat
    witnesses: list[int]
    # By count, and by whether it is the unusual case. Its burst records them, and the load too
    # replays them.
    line_ups: dict[tuple[int, bool], LineUp] = field(default_factory=dict)

    @property
    def plans(self) -> list[Plan]:
        return [self.plan, self.holder, self.usual, DEFAULT]

    def is_upheld_by(self, rounds: Rounds, unusual: bool = False) -> bool:
        """A default that is wrong need not be beaten. In the unusual case, a tie will do."""
        rivals = {*self.plans[1:]} - ({DEFAULT} if self.survey.default_fault else set())
        return all((keeps_up if unusual else beats)(rounds, self.plan, x) for x in rivals)


@dataclass
class Trial:
    arena: Arena
    architecture: int
    out_of_time: Callable[[], bool]
    _passed: dict[tuple[Plan, Counts], bool] = field(default_factory=dict)
    # By plan and count: the speed-ups over the default of that plan, and of the one it had to beat.
    _evidence: dict[tuple[Plan, int], Evidence] = field(default_factory=dict)

    def settle(self, surveys: list[Survey]) -> list[Choice]:
        """Chooses again whenever a later cell has shown an earlier one's plan to be wrong."""
        while True:
            choices = self._choose(surveys)
            barred = (self.arena.barred(x.survey.cell) for x in choices)
            if all(
                y.keys().isdisjoint({x.library, x.winner})
                for x, y in zip(choices, barred, strict=True)
            ):
                return choices

    def _choose(self, surveys: list[Survey]) -> list[Choice]:
        """Goes in parts that the same families serve. The fewest tokens gain most, so are first."""

        def families(survey: Survey) -> object:
            return families_for(self.arena.tokens.at(survey.cell.last), self.architecture)

        choices: list[Choice] = []
        for _, group in groupby(surveys, families):
            part = [*group]
            library = self._settle(part, [DEFAULT] * len(part), ours=False)
            pairs = zip(part, library, strict=True)
            self._try([self._claim(x, x.usual, held) for x, held in pairs if _has_usual(x)])
            choices += map(Choice, part, library, self._settle(part, library, ours=True))
        return choices

    def evidence(self, winner: Plan, library: Plan, counts: Counts) -> tuple[Evidence, ...]:
        points = (self._evidence.get((winner, n)) for n in counts.each)
        found = (point for point in points if point)
        return tuple(x._replace(library=x.winner) if winner == library else x for x in found)

    def _settle(self, surveys: list[Survey], holders: list[Plan], ours: bool) -> list[Plan]:
        """Chooses, puts the choices on trial, and chooses again without those that failed."""
        cells = [survey.cell for survey in surveys]
        for attempt in count():
            closed = attempt >= ATTEMPTS or self.out_of_time()
            options = [
                self._options(survey, holder, ours, closed)
                for survey, holder in zip(surveys, holders, strict=True)
            ]
            plans = cheapest(cells, options)
            pending = [
                self._claim(survey, plan, holder)
                for survey, plan, holder in zip(surveys, plans, holders, strict=True)
                if plan != holder and (plan, survey.cell) not in self._passed
            ]
            if not pending:
                break
            self._try(pending)
        return plans

    def _claim(self, survey: Survey, plan: Plan, holder: Plan) -> _Claim:
        counts = witnesses(survey.cell, self.arena.tile_width(plan))
        return _Claim(survey, plan, holder, self._usual(survey), counts)

    def _usual(self, survey: Survey) -> Plan:
        """It counts only once it has passed a trial of its own."""
        return survey.usual if self._passed.get((survey.usual, survey.cell)) else DEFAULT

    def _options(self, survey: Survey, holder: Plan, ours: bool, closed: bool) -> dict[Plan, float]:
        """The holder, the plans that have passed, and unless `closed` those that promise to.

        A stored plan always gets its trial, and so does any that could replace a wrong default.
        """
        must_change = holder == DEFAULT and bool(survey.default_fault)
        barred = self.arena.barred(survey.cell)
        to_beat = min(survey.times[holder], survey.times[self._usual(survey)])

        def allowed(plan: Plan) -> bool:
            if plan == holder:
                return not must_change
            promising = not closed and to_beat / survey.times[plan] >= MIN_GAIN
            untried = must_change or promising or plan in survey.holders
            passed = self._passed.get((plan, survey.cell), untried)
            return is_ours(plan) == ours and plan != DEFAULT and passed and plan not in barred

        if options := {plan: survey.rating(plan) for plan in survey.times if allowed(plan)}:
            return options
        fault = f"the default's fault is: {survey.default_fault}"
        raise TunerError(f"no plan is right at {survey.cell} tokens; {fault}")

    def _try(self, claims: list[_Claim]) -> None:
        survivors = []
        for claim in claims:
            needed = claim.survey.default_fault or claim.plan in claim.survey.holders
            if needed or not self.out_of_time():
                self._passed[claim.plan, claim.survey.cell] = False
                if self._is_right_and_wins_briefly(claim):
                    survivors.append(claim)

        if self.arena.tokens.problem.has_unusual_case:
            survivors, _ = self._under_load(survivors, unusual=True)
        survivors, loaded = self._under_load(survivors, unusual=False)
        for claim in survivors:
            self._admit(claim, loaded)

    def _under_load(
        self, claims: list[_Claim], unusual: bool
    ) -> tuple[list[_Claim], dict[int, Rounds]]:
        line_ups = {n: x.line_ups[n, unusual] for x in claims for n in x.witnesses}
        loaded = self.arena.under_load(line_ups)
        upheld = [x for x in claims if all(x.is_upheld_by(loaded[n], unusual) for n in x.witnesses)]
        return upheld, loaded

    def _is_right_and_wins_briefly(self, claim: _Claim) -> bool:
        cell = claim.survey.cell
        if not all(self.arena.runs(claim.plan, n) for n in cell.each):
            return False
        cases = (False, True) if self.arena.tokens.problem.has_unusual_case else (False,)
        for n in claim.witnesses:
            with self.arena.contest(n) as contest:
                if not (contest.is_right if n == cell.last else contest.passes_exact)(claim.plan):
                    return False
                for unusual in cases:
                    line_up = contest.bench.line_up(claim.plans, SHORT_ROUND_US, unusual=unusual)
                    claim.line_ups[n, unusual] = line_up
                    (burst,) = contest.bench.run([line_up], BURST_ROUNDS, warm_up_us=0)
                    if not claim.is_upheld_by(burst, unusual):
                        return False
        return not self.arena.probe_every_depth(claim.plan, cell)

    def _admit(self, claim: _Claim, loaded: dict[int, Rounds]) -> None:
        points = [
            Evidence(n, *(round(speedup(loaded[n], x, DEFAULT), 3) for x in claim.plans[:2]))
            for n in claim.witnesses
        ]
        self._passed[claim.plan, claim.survey.cell] = True
        self._evidence |= {(claim.plan, point.tokens): point for point in points}
        claim.survey.times[claim.plan] = 1 / geometric_mean(point.winner for point in points)


def _has_usual(survey: Survey) -> bool:
    return survey.usual != DEFAULT and survey.usual in survey.times
