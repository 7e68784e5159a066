"""Reads format 1, in which one file held everything."""

import re
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from tuner.core.plans.launch import Kernel, Launch, arguments_of
from tuner.core.plans.plan import DEFAULT, LibraryPlan, Lt, Plan, Steps
from tuner.core.problem import Problem
from tuner.core.results.result import (
    Anchor,
    Effort,
    Evidence,
    Interval,
    Notice,
    RangeResult,
    Rates,
    Reject,
    Result,
    Timing,
    Trace,
)
from tuner.core.target import Conditions, Target
from tuner.core.tokens import TokenRange
from tuner.kernels.linear.pieces import Piece, in_steps
from tuner.results.released.templates import headers_of
from tuner.results.text import Stored


class _Kernel(Stored):
    kind: Literal["generated"] = "generated"
    name: str
    summary: str
    architecture: int
    blocks: int
    threads: int
    tokens: int = 0
    template: str
    instance: str

    @field_validator("template")
    @classmethod
    def _text(cls, digest: str, info: ValidationInfo) -> str:
        templates: dict[str, str] = info.context or {}
        if digest not in templates:
            raise ValueError("a kernel's template is missing")
        return templates[digest]

    def launch(self, first_argument: str) -> Launch:
        """There are two signatures: the older has no bias, residual or token count."""
        facts = self.model_dump(include={"name", "summary", "architecture", "tokens", "instance"})
        kernel = Kernel(headers=headers_of(self.template), **facts)
        # Format 1 let a source be edited, but a name must stand for its source.
        name = kernel.true_name
        cluster = re.search(r"GEMM_TUNED_CLUSTER\((\d)\)", self.instance)
        later = "addend bias tokens" if "int tokens" in self.instance else ""
        return Launch(
            kernel=replace(kernel, name=name, instance=self.instance.replace(self.name, name)),
            blocks=self.blocks,
            threads=self.threads,
            cluster=int(cluster[1]) if cluster else 1,
            arguments=arguments_of(f"{first_argument} b c alpha beta {later}"),
            version=1,
        )


class _Piece(Stored):
    problem: Problem
    first_row: int
    plan: Lt
    copier: _Kernel | None = Field(None, alias="copy")

    def piece(self) -> Piece:
        copy = self.copier.launch("workspace") if self.copier else None
        return Piece(self.problem, self.first_row, self.plan, copy)


class _Pieces(Stored):
    kind: Literal["pieces"]
    pieces: list[_Piece]


class _Planned(Stored):
    plan: LibraryPlan | _Kernel | _Pieces = Field(discriminator="kind")

    def migrated(self) -> Plan:
        if isinstance(self.plan, _Pieces):
            return in_steps([x.piece() for x in self.plan.pieces])
        if isinstance(self.plan, _Kernel):
            return Steps.of("small_batch", self.plan.launch("a"))
        return self.plan


class _Timing(_Planned):
    summary: str
    microseconds: float
    kernels: tuple[Trace, ...] = ()

    def timing(self) -> Timing:
        return Timing(self.migrated(), self.summary, self.microseconds, self.kernels)


class _Reject(_Planned):
    summary: str
    reason: str
    crashed: bool = False


class _Anchor(_Planned):
    tokens: int


class _Outcome(Stored):
    winner: _Timing
    library: _Timing | None = None
    default: _Timing
    rates: Rates

    def outcome(self) -> dict[str, Any]:
        timings = {"winner": self.winner, "library": self.library, "default": self.default}
        return {role: x and x.timing() for role, x in timings.items()} | {"rates": self.rates}


class _Interval(_Outcome):
    first: int
    last: int
    default_is_wrong: bool = False
    default_is_heuristic: bool = False
    evidence: tuple[Evidence, ...] = ()


class _Search(Stored):
    conditions: Conditions
    effort: Effort
    cut_short: bool = False
    plans_tried: int
    templates: str | None = None
    rejects: tuple[_Reject, ...] = ()
    warnings: tuple[str, ...] = ()

    def search(self) -> dict[str, Any]:
        rejects = (Reject(x.migrated(), x.summary, x.reason, x.crashed) for x in self.rejects)
        # One digest covered both of the families that there were.
        families = ("small_batch", "pieces") if self.templates else ()
        return {x: getattr(self, x) for x in _Search.model_fields if x != "templates"} | {
            "families": dict.fromkeys(families, self.templates),
            "rejects": tuple(rejects),
            "warnings": tuple(map(Notice, self.warnings)),
        }


class _Result(_Search, _Outcome):
    problem: Problem
    classic_id: int
    runners_up: tuple[_Timing, ...] = ()

    def result(self) -> Result:
        return Result(
            problem=self.problem,
            classic_id=self.classic_id,
            runners_up=tuple(x.timing() for x in self.runners_up),
            default_is_wrong=any(reject.plan == DEFAULT for reject in self.rejects),
            **self.outcome(),
            **self.search(),
        )


class _Range(_Search):
    range: TokenRange
    intervals: list[_Interval]
    powers_of_two: tuple[_Anchor, ...] = ()

    def result(self) -> RangeResult:
        return RangeResult(
            range=self.range,
            intervals=tuple(Interval(**vars(x) | x.outcome()) for x in self.intervals),
            powers_of_two=tuple(Anchor(x.tokens, x.migrated()) for x in self.powers_of_two),
            **self.search(),
        )


class _Templates(Stored):
    templates: dict[str, list[str]]


class _File(Stored):
    format: int
    target: Target
    method: str
    results: list[_Result]
    ranges: tuple[_Range, ...] = ()
    templates: object = None


def read(content: dict[str, Any]) -> tuple[Target, list[Result | RangeResult]]:
    lines = _Templates(templates=content.get("templates", {})).templates
    texts = {digest: "\n".join(each) for digest, each in lines.items()}
    file = _File.model_validate(content, context=texts)
    return file.target, [*(x.result() for x in file.results), *(x.result() for x in file.ranges)]
