"""The plans that were seen to be wrong, or to crash, on one target.

They are kept apart from results, so that no merge, prune or retune can forget one.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from tuner.core.plans.plan import DEFAULT, Classic, Plan, is_ours
from tuner.core.problem import Pass, Problem
from tuner.core.results.coverage import keep_best, parts_of
from tuner.core.results.lending import product_of
from tuner.core.results.result import AnyOutcome, RangeResult, Result, Results
from tuner.core.target import Target
from tuner.core.tokens import Counts, Subject, as_range


@dataclass(frozen=True)
class Fault:
    subject: Subject  # where it was seen
    plan: Plan
    summary: str
    reason: str
    crashed: bool = False  # a crash may have another cause, so a retune tries that plan again


@dataclass(frozen=True, order=True)
class Suspect:
    """Weights on which a library's default was seen to be wrong.

    It goes wrong in how it splits K, so they are at risk at any token count, stride or card.
    """

    library: str
    architecture: str
    dtype: str
    out_dtype: str
    m: int
    k: int
    n: int  # of a weight's gradient, which has the weights' shape in m and n; or else 0

    @classmethod
    def of(cls, target: Target, p: Problem, which: Pass) -> "Suspect":
        n = p.n if which is Pass.BACKWARD_WEIGHTS else 0
        return cls(target.library, target.architecture, p.dtype, p.out_dtype, p.m, p.k, n)

    def endangers(self, p: Problem, here: Target) -> bool:
        """On ROCm a suspect is refused, so suspicion stops at the architecture, as kernels do."""
        if self.library != here.library or (here.is_amd and self.architecture != here.architecture):
            return False
        alike = (self.dtype, self.out_dtype, self.m) == (p.dtype, p.out_dtype, p.m)
        return alike and (self.k == p.k or self.n == p.n) and not p.is_beyond_library


class Faults:
    """A plan that is wrong at one token count is barred at all of them.

    The default is another kernel from count to count, so it is barred only where it was wrong.
    """

    def __init__(self, faults: Iterable[Fault] = ()) -> None:
        self._by_product: dict[Problem, list[Fault]] = {}
        for fault in dict.fromkeys(faults):
            self._by_product.setdefault(_product(fault.subject), []).append(fault)

    def __iter__(self) -> Iterator[Fault]:
        return (fault for faults in self._by_product.values() for fault in faults)

    def about(self, subject: Subject) -> tuple[Fault, ...]:
        """Returns those of the same product, at any token count."""
        return tuple(self._by_product.get(_product(subject), ()) if self._by_product else ())

    def barred(self, subject: Subject) -> dict[Plan, Fault]:
        """Returns the plans that must not run it, or some count of it."""
        return {
            fault.plan: fault
            for fault in self.about(subject)
            if fault.plan != DEFAULT or _counts(fault.subject).meets(_counts(subject))
        }

    def add(self, fault: Fault) -> None:
        """Keeps a fault unless it tells nothing new."""
        # The default of such a layer is made of our kernels, which the next release replaces.
        if fault.plan == DEFAULT and as_range(fault.subject).problem.is_beyond_library:
            return
        if not any(_implies(known, fault) for known in self.about(fault.subject)):
            self._by_product.setdefault(_product(fault.subject), []).append(fault)

    def learn_from(self, result: Result | RangeResult) -> None:
        """Adds the wrong defaults and the crashes that a result tells of."""
        said = (x.reason for x in result.rejects if x.plan == DEFAULT)
        tuned, reason = result.key[0], next(said, "it failed a check")
        for y in result.outcomes:
            if y.default_is_wrong:
                subject = y.problem if isinstance(y, Result) else as_range(tuned).over(y.counts)
                self.add(Fault(subject, DEFAULT, "default", reason))
        for x in result.rejects:
            if x.crashed and x.plan != DEFAULT:
                self.add(Fault(tuned, x.plan, x.summary, x.reason, crashed=True))

    def trusted(self, results: Iterable[Result | RangeResult], default_id: int) -> Results:
        """Returns the results without anything that would run a barred plan.

        `default_id` is the classic id that leaves the choice to the library.
        """
        kept: Results = {}
        for result in results:
            for part in self._trusted_parts(result, default_id):
                keep_best(kept, part)
        return kept

    def _trusted_parts(
        self, result: Result | RangeResult, default_id: int
    ) -> list[Result] | list[RangeResult]:
        if isinstance(result, RangeResult):
            if not self.about(result.range):
                return [result]
            spans = (result.range.over(x.counts) for x in result.intervals)
            intervals = map(_trusted, result.intervals, map(self.barred, spans))
            return parts_of(result, [x for x in intervals if x])
        barred = self.barred(result.problem)
        if Classic(algo=result.classic_id) in barred:
            result = replace(result, classic_id=default_id)
        return [kept] if (kept := _trusted(result, barred)) else []


def _trusted(outcome: AnyOutcome, barred: dict[Plan, Fault]) -> AnyOutcome | None:
    """A winner of ours outlives the library plan beneath it, if the default can take that place."""
    if outcome.winner.plan in barred:
        return None
    if outcome.best_library.plan in barred:
        can_replace = is_ours(outcome.winner.plan) and DEFAULT not in barred
        return replace(outcome, library=outcome.default) if can_replace else None
    if DEFAULT in barred and not outcome.default_is_wrong:
        return replace(outcome, default_is_wrong=True)
    return outcome


def _implies(known: Fault, new: Fault) -> bool:
    if known.plan != new.plan or (known.crashed and not new.crashed):
        return False
    return new.plan != DEFAULT or _counts(known.subject).holds(_counts(new.subject))


def _counts(subject: Subject) -> Counts:
    return as_range(subject).counts


def _product(subject: Subject) -> Problem:
    return product_of(as_range(subject).at(1))
