"""A plan in a results file, without the fields that have their default values."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from tuner.core.plans.launch import LAUNCH_VERSION, Kernel, Launch, arguments_of, spelled
from tuner.core.plans.plan import DEFAULT, Default, LibraryCall, LibraryPlan, Lt, Plan, Step, Steps
from tuner.core.plans.sharing import Sharing
from tuner.core.problem import Problem
from tuner.core.results.result import Timing
from tuner.results import subjects
from tuner.results.text import Stored, changes, present

# Gives a winner's kernel its source.
Sources = Callable[[Kernel], Kernel]


class NewerLaunchError(Exception):
    """A stored launch has a version that this gemm-tuner cannot follow."""


class StoredLaunch(Stored):
    kernel: str = Field(pattern=r"^[a-z][a-z0-9_]{0,120}$")
    version: int
    architecture: str = Field(pattern=r"^sm_[1-9][0-9]{1,2}a?$")
    tokens: int
    blocks: int
    threads: int
    cluster: int = 1
    shared_bytes: int = 0
    overlap: bool = False
    grain: int = 0
    arguments: str
    summary: str | None = None  # the plan's

    def read(self, summary: str, sources: Sources | None) -> Launch:
        if self.version > LAUNCH_VERSION:
            raise NewerLaunchError(f"a launch of version {self.version}")
        kernel = Kernel(
            name=self.kernel,
            summary=summary if self.summary is None else self.summary,
            architecture=int(self.architecture.strip("sm_a")),
            specific=self.architecture.endswith("a"),
            tokens=self.tokens,
        )
        return Launch(
            kernel=sources(kernel) if sources else kernel,
            blocks=self.blocks,
            threads=self.threads,
            cluster=self.cluster,
            shared_bytes=self.shared_bytes,
            overlap=self.overlap,
            grain=self.grain,
            arguments=arguments_of(self.arguments),
            version=self.version,
        )


class StoredCall(subjects.Spelled):
    arguments: str
    plan: Lt | Default

    def read(self, _summary: str, _sources: Sources | None) -> LibraryCall:
        problem, _ = self.key()
        if not isinstance(problem, Problem):
            raise ValueError("a step has a range for a problem")
        return LibraryCall(problem=problem, plan=self.plan, arguments=arguments_of(self.arguments))


class StoredSteps(Stored):
    kind: Literal["steps"]
    family: str
    summary: str | None = None  # what it `runs`
    scratch_bytes: int = 0
    sharing: Sharing = Sharing()
    steps: list[StoredLaunch | StoredCall]


class Named(Stored):
    """A plan, and the words for it."""

    runs: str
    plan: LibraryPlan | StoredSteps = Field(DEFAULT, discriminator="kind")

    def read_plan(self, sources: Sources | None = None) -> Plan:
        if not isinstance(stored := self.plan, StoredSteps):
            return stored
        summary = self.runs if stored.summary is None else stored.summary
        steps: list[Step] = [step.read(summary, sources) for step in stored.steps]
        return Steps(
            family=stored.family,
            summary=summary,
            steps=tuple(steps),
            scratch_bytes=stored.scratch_bytes,
            sharing=stored.sharing,
        )


class Timed(Named):
    us: float

    def timing(self, sources: Sources | None = None) -> Timing:
        return Timing(self.read_plan(sources), self.runs, self.us)


def named(plan: Plan, runs: str, **facts: Any) -> dict[str, Any]:
    """Writes what `Named` reads. The facts follow the words, on their line."""
    return {"runs": runs, **facts, **({} if plan == DEFAULT else {"plan": _plan(plan, runs)})}


def timed(timing: Timing, **facts: Any) -> dict[str, Any]:
    return named(timing.plan, timing.summary, us=timing.microseconds, **facts)


def _plan(plan: Plan, runs: str = "") -> dict[str, Any]:
    if isinstance(plan, Lt):
        return {"kind": plan.kind, "algo": plan.algo} | changes(plan, Lt(algo=plan.algo))
    if not isinstance(plan, Steps):
        return dict(vars(plan))
    return {
        "kind": plan.kind,
        "family": plan.family,
        **({} if plan.summary == runs else {"summary": plan.summary}),
        **present(scratch_bytes=plan.scratch_bytes),
        **({"sharing": plan.sharing._asdict()} if plan.sharing.tokens else {}),
        "steps": [_step(step, plan.summary) for step in plan.steps],
    }


def _step(step: Step, summary: str) -> dict[str, Any]:
    arguments = {"arguments": spelled(step.arguments)}
    if isinstance(step, LibraryCall):
        words, others = subjects.spell(step.problem)
        extra = present(**{"with": others})
        return {"problem": words, **arguments, **extra, "plan": _plan(step.plan)}
    kernel = step.kernel
    return {
        "kernel": kernel.name,
        "version": step.version,
        "architecture": kernel.built_for,
        "tokens": kernel.tokens,
        "blocks": step.blocks,
        "threads": step.threads,
        **changes(step, replace(step, cluster=1, shared_bytes=0, overlap=False, grain=0)),
        **arguments,
        **({} if kernel.summary == summary else {"summary": kernel.summary}),
    }
