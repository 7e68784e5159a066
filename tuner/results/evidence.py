"""The end of a result's file: why its winner won. `explain` and `report` read it."""

from dataclasses import replace
from typing import Any

from tuner.core.results.result import (
    Anchor,
    AnyOutcome,
    Evidence,
    Interval,
    Outcome,
    Peer,
    RangeResult,
    Rates,
    Result,
    Timing,
    Trace,
)
from tuner.results.plans import Named, Timed, named, timed
from tuner.results.records import StoredReject, stored_reject
from tuner.results.text import Stored, present


class OutcomeEvidence(Stored):
    rates: Rates
    winner: tuple[Trace, ...] = ()
    library: tuple[Trace, ...] = ()
    default: tuple[Trace, ...] = ()
    default_runs: str = "default"
    speedups: tuple[Evidence, ...] = ()
    peer: Peer | None = None

    def added_to(self, outcome: AnyOutcome) -> AnyOutcome:
        more: Any = {"evidence": self.speedups} if isinstance(outcome, Interval) else {}
        return replace(
            outcome,
            rates=self.rates,
            peer=self.peer,
            winner=replace(outcome.winner, kernels=self.winner),
            library=outcome.library and replace(outcome.library, kernels=self.library),
            default=replace(outcome.default, kernels=self.default, summary=self.default_runs),
            **more,
        )


class RunnerUp(Timed):
    kernels: tuple[Trace, ...] = ()


class StoredAnchor(Named):
    tokens: int


class ResultEvidence(Stored):
    problem: str = ""  # format 2 names it here too
    outcomes: list[OutcomeEvidence]
    runners_up: tuple[RunnerUp, ...] = ()
    powers_of_two: tuple[StoredAnchor, ...] = ()
    rejects: tuple[StoredReject, ...] = ()


def with_evidence(result: Result | RangeResult, content: Any) -> Result | RangeResult:
    found = ResultEvidence.model_validate(content)
    rejects = *result.rejects, *(x.reject() for x in found.rejects)
    if len(found.outcomes) != len(result.outcomes):
        raise ValueError(f"it has {len(found.outcomes)} outcomes, not {len(result.outcomes)}")
    if isinstance(result, Result):
        others = (replace(x.timing(), kernels=x.kernels) for x in found.runners_up)
        return replace(found.outcomes[0].added_to(result), runners_up=(*others,), rejects=rejects)
    intervals = map(OutcomeEvidence.added_to, found.outcomes, result.intervals)
    anchors = (Anchor(x.tokens, x.read_plan()) for x in found.powers_of_two)
    return replace(result, intervals=(*intervals,), powers_of_two=(*anchors,), rejects=rejects)


def evidence_of(result: Result | RangeResult) -> dict[str, Any] | None:
    """Returns None for a result that was read without its evidence."""
    outcomes = [_outcome(outcome, outcome.rates) for outcome in result.outcomes if outcome.rates]
    if not outcomes:
        return None
    runners_up = result.runners_up if isinstance(result, Result) else ()
    anchors = () if isinstance(result, Result) else result.powers_of_two
    return present(
        outcomes=outcomes,
        runners_up=[timed(x, **present(kernels=_traces(x))) for x in runners_up],
        powers_of_two=[named(x.plan, x.plan.kind, tokens=x.tokens) for x in anchors],
        rejects=[stored_reject(reject) for reject in result.rejects if not reject.crashed],
    )


def _outcome(outcome: Outcome, rates: Rates) -> dict[str, Any]:
    return present(
        rates=vars(rates),
        winner=_traces(outcome.winner),
        library=outcome.library and _traces(outcome.library),
        default=_traces(outcome.default),
        default_runs=outcome.default.summary != "default" and outcome.default.summary,
        speedups=isinstance(outcome, Interval) and [*outcome.evidence],
        peer=outcome.peer and vars(outcome.peer),
    )


def _traces(timing: Timing) -> list[dict[str, Any]]:
    return [vars(trace) for trace in timing.kernels]
