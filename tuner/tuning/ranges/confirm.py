"""Decides each cell's plans. A plan keeps a cell only by winning, and being right, inside it.

It must win twice at each witness: in a short burst, and under a load that lowers the clock.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count, groupby
from statistics import geometric_mean
from typing import NamedTuple

from tuner.core.errors import TunerError
from tuner.core.plans.plan import DEFAULT, Plan, has_tail, is_ours
from tuner.core.results.result import Evidence
from tuner.core.tokens import Counts
from tuner.tuning.families import families_for
from tuner.tuning.measure.bench import SHORT_ROUND_US, LineUp
from tuner.tuning.ranges.bench import RangeBench
from tuner.tuning.ranges.screen import Cell
from tuner.tuning.ranges.tails import with_each_tail
from tuner.tuning.search.intervals import cheapest
from tuner.tuning.search.rounds import MIN_GAIN, Rounds, beats, keeps_up, speedup

# After so many choices have been tried, only the plans that have passed are left in.
ATTEMPTS = 3
BURST_ROUNDS = 5


class Choice(NamedTuple):
    cell: Cell
    library: Plan  # its best
    winner: Plan


@dataclass(frozen=True)
class _Claim:
    """The claim that a plan should take a cell from its incumbent."""

    cell: Cell
    plan: Plan
    incumbent: Plan
    baseline: Plan  # which it must beat too
    witnesses: list[int]
    # By count, and by whether it is the unusual case. Its burst records them, and the load too
    # replays them.
    line_ups: dict[tuple[int, bool], LineUp] = field(default_factory=dict)
    # The counts at which it launches just what the default does, so that only noise could differ.
    as_default: set[int] = field(default_factory=set)

    @property
    def plans(self) -> list[Plan]:
        return [self.plan, self.incumbent, self.baseline, DEFAULT]

    def is_upheld_by(self, rounds: Rounds, count: int, unusual: bool) -> bool:
        """A wrong default need not be beaten. A tie will do in the unusual case, or with a tail."""
        excused = self.cell.default_fault or count in self.as_default
        rivals = {*self.plans[1:]} - ({DEFAULT} if excused else set())
        test = keeps_up if unusual or has_tail(self.plan, count) else beats
        return all(test(rounds, self.plan, x) for x in rivals)


@dataclass
class Confirmation:
    bench: RangeBench
    architecture: int
    out_of_time: Callable[[], bool]
    _passed: dict[tuple[Plan, Counts], bool] = field(default_factory=dict)
    _fully_checked: set[tuple[Plan, Counts, bool]] = field(default_factory=set)  # by stretch
    # By plan and count: the speed-ups over the default of that plan, and of the one it had to beat.
    _evidence: dict[tuple[Plan, int], Evidence] = field(default_factory=dict)

    def settle(self, cells: list[Cell]) -> list[Choice]:
        """Chooses again whenever a later cell has shown an earlier one's plan to be wrong."""
        while True:
            choices = self._choose(cells)
            if not any({*plans} & self.bench.barred(x.counts).keys() for x, *plans in choices):
                return choices

    def _choose(self, cells: list[Cell]) -> list[Choice]:
        """Goes in parts that the same families serve. The fewest tokens gain most, so are first."""

        def families(cell: Cell) -> object:
            return families_for(self.bench.tokens.at(cell.counts.last), self.architecture)

        choices: list[Choice] = []
        for _, group in groupby(cells, families):
            part = [*group]
            library = self._settle(part, [DEFAULT] * len(part), ours=False)
            part = [*map(self._with_baseline_tried, part, library)]
            choices += map(Choice, part, library, self._settle(part, library, ours=True))
        return choices

    def evidence(self, winner: Plan, library: Plan, counts: Counts) -> tuple[Evidence, ...]:
        points = (self._evidence.get((winner, n)) for n in counts.each)
        found = (point for point in points if point)
        return tuple(x._replace(library=x.winner) if winner == library else x for x in found)

    def _with_baseline_tried(self, cell: Cell, incumbent: Plan) -> Cell:
        """Returns the cell with the first tail under which its baseline wins, or else the last."""
        if cell.baseline == DEFAULT or cell.baseline not in cell.times:
            return cell
        for variant in with_each_tail(cell, self.bench):
            self._passed.pop((variant.baseline, cell.counts), None)  # or it must beat itself
            self._try([self._claim(variant, variant.baseline, incumbent)])
            if self._baseline(variant) != DEFAULT:
                break
        return variant

    def _settle(self, cells: list[Cell], incumbents: list[Plan], ours: bool) -> list[Plan]:
        """Chooses, tests the choices, and chooses again without those that failed."""
        for attempt in count():
            closed = attempt >= ATTEMPTS or self.out_of_time()
            options = [
                self._options(cell, incumbent, ours, closed)
                for cell, incumbent in zip(cells, incumbents, strict=True)
            ]
            plans = cheapest([cell.counts for cell in cells], options)
            pending = [
                self._claim(cell, plan, incumbent)
                for cell, plan, incumbent in zip(cells, plans, incumbents, strict=True)
                if plan != incumbent and (plan, cell.counts) not in self._passed
            ]
            if not pending:
                break
            self._try(pending)
        return plans

    def _claim(self, cell: Cell, plan: Plan, incumbent: Plan) -> _Claim:
        counts = self.bench.witnesses(plan, cell.counts, cell.edges)
        return _Claim(cell, plan, incumbent, self._baseline(cell), counts)

    def _baseline(self, cell: Cell) -> Plan:
        """A baseline counts only once it has been confirmed itself."""
        return cell.baseline if self._passed.get((cell.baseline, cell.counts)) else DEFAULT

    def _options(self, cell: Cell, incumbent: Plan, ours: bool, closed: bool) -> dict[Plan, float]:
        """Rates the incumbent, the plans that have passed, and unless `closed` those that may.

        A stored plan is always tested, and so is any that could replace a wrong default.
        """
        must_change = incumbent == DEFAULT and bool(cell.default_fault)
        barred = self.bench.barred(cell.counts)
        to_beat = min(cell.times[incumbent], cell.times[self._baseline(cell)])

        def allowed(plan: Plan) -> bool:
            if plan == incumbent:
                return not must_change
            promising = not closed and to_beat / cell.times[plan] >= MIN_GAIN
            untried = must_change or promising or plan in cell.stored
            passed = self._passed.get((plan, cell.counts), untried)
            return is_ours(plan) == ours and plan != DEFAULT and passed and plan not in barred

        if options := {plan: cell.rating(plan) for plan in cell.times if allowed(plan)}:
            return options
        fault = f"the default's fault is: {cell.default_fault}"
        raise TunerError(f"no plan is right at {cell.counts} tokens; {fault}")

    def _try(self, claims: list[_Claim]) -> None:
        survivors = []
        for claim in claims:
            needed = claim.cell.default_fault or claim.plan in claim.cell.stored
            if needed or not self.out_of_time():
                self._passed[claim.plan, claim.cell.counts] = False
                if self._wins_briefly(claim) and self._is_right(claim):
                    survivors.append(claim)

        if self.bench.tokens.problem.has_unusual_case:
            survivors, _ = self._under_load(survivors, unusual=True)
        survivors, loaded = self._under_load(survivors, unusual=False)
        for claim in survivors:
            self._admit(claim, loaded)

    def _under_load(
        self, claims: list[_Claim], unusual: bool
    ) -> tuple[list[_Claim], dict[int, Rounds]]:
        line_ups = {n: x.line_ups[n, unusual] for x in claims for n in x.witnesses}
        loaded = self.bench.under_load(line_ups)
        upheld = [
            x for x in claims if all(x.is_upheld_by(loaded[n], n, unusual) for n in x.witnesses)
        ]
        return upheld, loaded

    def _wins_briefly(self, claim: _Claim) -> bool:
        cases = (False, True) if self.bench.tokens.problem.has_unusual_case else (False,)
        for n in claim.witnesses:
            with self.bench.referee(n) as referee:
                bench = referee.bench
                if not bench.runs(claim.plan):
                    return False
                if has_tail(claim.plan, n) and bench.kernels(claim.plan) == bench.kernels(DEFAULT):
                    claim.as_default.add(n)
                for unusual in cases:
                    line_up = bench.line_up(claim.plans, SHORT_ROUND_US, unusual=unusual)
                    claim.line_ups[n, unusual] = line_up
                    (burst,) = bench.run([line_up], BURST_ROUNDS, warm_up_us=0)
                    if not claim.is_upheld_by(burst, n, unusual):
                        return False
        return True

    def _is_right(self, claim: _Claim) -> bool:
        plan, counts = claim.plan, claim.cell.counts
        probes = self.bench.probe_every_depth, self.bench.probe_every_count
        passes = self.bench.is_exact_throughout(plan, counts, claim.cell.edges)
        passes = passes and self._passes_fully(claim)
        return passes and not any(probe(plan, counts) for probe in probes)

    def _passes_fully(self, claim: _Claim) -> bool:
        """Random data needs a reference of its own, which takes as long as hundreds of calls."""
        # A tail has kernels of its own, so this takes the last count with one and the last without.
        lasts = {has_tail(claim.plan, n): n for n in claim.witnesses}
        for is_tail, last in lasts.items():
            if (key := (claim.plan, claim.cell.stretch, is_tail)) not in self._fully_checked:
                with self.bench.referee(last) as referee:
                    if not referee.is_right(claim.plan):
                        return False
                self._fully_checked.add(key)
        return True

    def _admit(self, claim: _Claim, loaded: dict[int, Rounds]) -> None:
        points = [
            Evidence(n, *(round(speedup(loaded[n], x, DEFAULT), 3) for x in claim.plans[:2]))
            for n in claim.witnesses
        ]
        self._passed[claim.plan, claim.cell.counts] = True
        self._evidence |= {(claim.plan, point.tokens): point for point in points}
        claim.cell.times[claim.plan] = 1 / geometric_mean(point.winner for point in points)
