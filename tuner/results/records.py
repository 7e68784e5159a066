"""The head of a result's file: what runs and how fast, and all that rendering depends on."""

import json
from typing import Any

from pydantic import Field

from tuner.core.files import digest
from tuner.core.plans.plan import DEFAULT
from tuner.core.problem import Problem
from tuner.core.results.result import (
    Effort,
    Interval,
    Notice,
    Outcome,
    RangeResult,
    Reject,
    Result,
    Timing,
)
from tuner.core.tokens import TokenRange
from tuner.results import subjects
from tuner.results.plans import Named, Sources, Timed, named, timed
from tuner.results.text import Stored, present


class StoredOutcome(Timed):
    default_us: float
    library: Timed | None = None
    default_is_wrong: bool = False

    def outcome(self, sources: Sources) -> dict[str, Any]:
        return {
            "winner": self.timing(sources),
            "library": self.library and self.library.timing(),
            "default": Timing(DEFAULT, "default", self.default_us),
            "default_is_wrong": self.default_is_wrong,
            "rates": None,
        }


class StoredInterval(StoredOutcome):
    tokens: str = Field(pattern=r"^[0-9]{1,10}(\.\.[0-9]{1,10})?$")
    default_is_heuristic: bool = False
    timed_at: int = 0

    def interval(self, sources: Sources) -> Interval:
        ends = self.tokens.split("..")
        return Interval(
            first=int(ends[0]),
            last=int(ends[-1]),
            default_is_heuristic=self.default_is_heuristic,
            cut_from=self.timed_at,
            **self.outcome(sources),
        )


class StoredReject(Named):
    reason: str

    def reject(self, crashed: bool = False) -> Reject:
        return Reject(self.read_plan(), self.runs, self.reason, crashed)


class StoredSearch(Stored):
    effort: Effort
    cut_short: bool = False
    plans_tried: int
    families: dict[str, str] = Field({})


class Record(subjects.Spelled):
    search: StoredSearch
    seal: str | None = None
    crashed: tuple[StoredReject, ...] = ()
    warnings: tuple[str, ...] = ()

    def shared(self) -> dict[str, Any]:
        return vars(self.search) | {
            "rejects": tuple(x.reject(crashed=True) for x in self.crashed),
            "warnings": tuple(map(Notice, self.warnings)),
        }


class ProblemRecord(Record, StoredOutcome):
    classic_id: int
    reach: int | None = None


class RangeRecord(Record):
    intervals: list[StoredInterval]


def read_record(content: Any, sources: Sources) -> Result | RangeResult:
    """Returns the result without its evidence."""
    result = _read(content, sources)
    if content.get("seal") != seal_of(content):
        raise ValueError("its problem or its steps have been edited")
    return result


def _read(content: Any, sources: Sources) -> Result | RangeResult:
    is_range = isinstance(content, dict) and "intervals" in content
    record = (RangeRecord if is_range else ProblemRecord).model_validate(content)
    subject, conditions = record.key()
    shared: dict[str, Any] = record.shared() | {"conditions": conditions}
    if isinstance(record, RangeRecord) and isinstance(subject, TokenRange):
        intervals = tuple(x.interval(sources) for x in record.intervals)
        return RangeResult(range=subject, intervals=intervals, **shared)
    if isinstance(record, ProblemRecord) and isinstance(subject, Problem):
        outcome = record.outcome(sources)
        own: dict[str, Any] = {"classic_id": record.classic_id, "reach": record.reach}
        return Result(problem=subject, **own, **outcome, **shared)
    raise ValueError("a range has intervals, and a single problem has none")


def record_of(result: Result | RangeResult) -> dict[str, Any]:
    words, others = subjects.spell(*result.key)
    if isinstance(result, Result):
        body = _outcome(result, others) | {"classic_id": result.classic_id}
        body |= present(reach=result.reach)
    else:
        body = present(**{"with": others}, intervals=[*map(_interval, result.intervals)])
    search = {"effort": result.effort, "plans_tried": result.plans_tried} | present(
        cut_short=result.cut_short, families=dict(sorted(result.families.items()))
    )
    crashed = [stored_reject(reject) for reject in result.rejects if reject.crashed]
    troubles = present(crashed=crashed, warnings=[*map(str, result.warnings)])
    record = {"problem": words, **body, "search": search}
    return record | present(seal=seal_of(record)) | troubles


def seal_of(record: dict[str, Any]) -> str | None:
    """Ties our own plans to their problem. Unlike a library, a kernel cannot tell a misfit."""
    outcomes = record.get("intervals", [record])
    ours = [[x.get("tokens"), x["plan"]] for x in outcomes if "steps" in x.get("plan", ())]
    sealed = [record["problem"], record.get("with", {}), ours]
    sealed += [record["reach"]] if "reach" in record else []
    return digest(json.dumps(sealed, sort_keys=True)) if ours else None


def stored_reject(reject: Reject) -> dict[str, Any]:
    return named(reject.plan, reject.summary, reason=reject.reason)


def _interval(interval: Interval) -> dict[str, Any]:
    flags = present(default_is_heuristic=interval.default_is_heuristic, timed_at=interval.cut_from)
    return {"tokens": str(interval.counts), **_outcome(interval, {}), **flags}


def _outcome(outcome: Outcome, others: dict[str, Any]) -> dict[str, Any]:
    head = {"default_us": outcome.default.microseconds, **present(**{"with": others})}
    library = outcome.library and timed(outcome.library)
    rest = present(library=library, default_is_wrong=outcome.default_is_wrong)
    return timed(outcome.winner, **head) | rest
