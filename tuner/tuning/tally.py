"""Decides what to keep of each job's answer, and whether a run must measure again."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tuner.core.errors import TunerError
from tuner.core.model import Call
from tuner.core.results.coverage import Coverage
from tuner.core.results.faults import Fault
from tuner.core.results.result import UNFINISHED, Key, RangeResult, Result, Results
from tuner.core.tokens import as_range
from tuner.results.target_folder import Knowledge
from tuner.tuning.families import families_for
from tuner.tuning.job import Answer, Job, JobError


class News(NamedTuple):
    """What a job has found out."""

    results: tuple[Result | RangeResult, ...] = ()
    faults: tuple[Fault, ...] = ()
    pardoned: tuple[Fault, ...] = ()


@dataclass
class Tally:
    """One target's part in a run. Its keys are problems and ranges as the configs have them."""

    before: Knowledge
    architecture: int
    touched: set[Key] = field(default_factory=set)
    failed: set[Key] = field(default_factory=set)
    found: set[Fault] = field(default_factory=set)  # since it last looked for gaps

    def add_answer(self, job: Job, answer: Answer) -> News:
        result = _credited(answer, job.stored)
        self.found.update(answer.faults)
        # A retune has tried the plans that once crashed, and those that won are in the clear.
        pinned = {y.plan for x in result.outcomes for y in (x.winner, x.best_library)}
        crashes = (x for x in self.before.faults.about(job.key[0]) if x.crashed)
        pardoned = (x for x in crashes if x.plan in pinned and x not in self.found)
        return News((result,), answer.faults, (*pardoned,))

    def add_failure(self, job: Job, error: TunerError) -> News:
        faults = error.faults if isinstance(error, JobError) else ()
        self.found.update(faults)
        self.failed.add(job.wanted)
        return News(faults=faults)

    def has_new_gaps(self, chosen: dict[Key, list[Call]], results: Results) -> bool:
        """A plan that is found wrong at one count also loses the others that it had won."""
        self.found.clear()
        return bool(chosen.keys() - self.failed - Coverage(results).served(chosen).keys())

    def is_dated(self, result: Result | RangeResult) -> bool:
        """Says whether a family that took part would generate other kernels today."""
        subject, then = result.key[0], result.families
        own = families_for(subject, self.architecture, result.conditions.batch_invariant)
        families = (x for x in own if x.name in then)
        problem = as_range(subject).problem
        return any(then[x.name] not in (x.digest(problem), UNFINISHED) for x in families)


def _credited(answer: Answer, stored: Result | RangeResult | None) -> Result | RangeResult:
    """The stored winners took part, so a lesser search loses none of a complete one."""
    result = answer.result
    if not stored or stored.cut_short:
        return result
    if {x.winner.plan for x in stored.outcomes} & {fault.plan for fault in answer.faults}:
        return result
    if result.cut_short:
        families = dict.fromkeys(result.families, UNFINISHED) | dict(stored.families)
        return replace(result, effort=stored.effort, cut_short=False, families=families)
    if stored.families == result.families and stored.effort.exceeds(result.effort):
        return replace(result, effort=stored.effort)
    return result
