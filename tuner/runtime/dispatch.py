"""Chooses a plan for each call, by the rules of `Context` in `templates/context.hpp`."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

from tuner.backends.interface import Arguments, Backend
from tuner.backends.runner import Runner
from tuner.dtypes import DType
from tuner.errors import InputError, NotTunedError, PlanError, TunerError
from tuner.plan import DEFAULT, Pieces, Plan, kernels_of
from tuner.problem import Problem
from tuner.runtime.layouts import Reading, without_idle_strides
from tuner.runtime.rows import problem_of, tables_by_target, usable_rows
from tuner.target import Target

MODES = ("prefer", "require", "off")
_FORMAT = 1
_RAN = {
    "default": "the default ran, as nothing beat it",
    "classic": "the tuned plan ran",
    "lt": "the tuned plan ran",
    "generated": "the generated kernel ran",
    "pieces": "the product ran in pieces",
}


@dataclass(frozen=True)
class Match:
    table: Any  # the generated `Table` that fits, or None
    reason: str

    def __bool__(self) -> bool:
        return self.table is not None


@dataclass(frozen=True)
class Explanation:
    row: Any  # the generated `Row` whose plan ran, or None on a miss
    reason: str

    def __bool__(self) -> bool:
        return self.row is not None


@dataclass(frozen=True)
class Route:
    """All that can be decided about a call before its addresses are known."""

    problem: Problem
    swapped: bool
    runner: Runner
    explanation: Explanation
    plan: Plan = DEFAULT
    alignment: int = 1


def check_module(module: ModuleType) -> None:
    version = getattr(module, "FORMAT", None)
    if version is None:
        raise InputError(f"{module!r} is not a module that gemm-tuner generated")
    if version != _FORMAT:
        raise InputError(f"{module.__name__} has format {version}, which needs a newer gemm-tuner")


class Dispatcher:
    def __init__(self, module: ModuleType, backend: Backend, mode: str) -> None:
        self.workspace_bytes: int = module.workspace_bytes
        tables = tables_by_target(module)
        self.match = _match(tables, backend.target)
        self._backend, self._mode = backend, mode
        self._untuned: dict[Problem, Runner] = {}
        self._tuned: dict[Problem, list[Route]] = {}
        self._cleanup = ExitStack()
        rows = usable_rows(tables, backend.target) if mode != "off" else []
        # Compiling now keeps it out of the calls, the first of which may be inside a capture.
        backend.compiler.start(kernel for _, plans in rows for kernel in kernels_of(plans[0]))
        with backend.device.current():
            for row, plans in rows:
                route = self._prepare(row, plans)
                self._tuned.setdefault(without_idle_strides(route.problem), []).append(route)
        # The default goes wrong in how it splits K, so the same weights are at risk elsewhere.
        every_row = (row for table in module.tables for row in table.rows)
        self._suspects = {_fault_key(problem_of(row)) for row in every_row if row.default_is_wrong}

    def close(self) -> None:
        self.forget_untuned()
        with self._backend.device.current():
            self._cleanup.close()

    def forget_untuned(self) -> None:
        while self._untuned:
            self._untuned.popitem()[1].close()

    def route(self, readings: list[Reading], layer: str | None) -> Route:
        for problem, swapped in readings:
            if routes := self._tuned.get(without_idle_strides(problem)):
                own = (r for r in routes if r.explanation and r.explanation.row.layer == layer)
                return replace(next(own, routes[0]), swapped=swapped)
        problem, swapped = readings[0]
        if problem not in self._untuned:
            self._untuned[problem] = Runner(self._backend, problem, self.workspace_bytes)
        return Route(
            problem, swapped, self._untuned[problem], Explanation(None, self._miss(problem))
        )

    def run(self, route: Route, call: Arguments) -> Explanation:
        bits = call.a | call.b | call.c | 256
        alignment = bits & -bits
        reason = route.explanation.reason
        if route.explanation and alignment < route.alignment:
            reason = "a pointer is misaligned"
        elif route.explanation:
            try:
                route.runner.launch(route.plan, call)
            except PlanError as error:
                if isinstance(route.plan, Pieces):
                    raise  # some pieces may already have been added to the output
                reason = f"the library refuses the stored plan: {error}"
            else:
                return route.explanation

        if self._mode == "require":
            raise NotTunedError(f"{route.problem} has no tuned plan: {reason}")
        if _fault_key(route.problem) not in self._suspects:
            route.runner.launch(DEFAULT, call)
            return Explanation(None, f"{reason}; the default ran")
        trouble = "the default was found wrong for these weights"
        if not (plan := route.runner.library.unsplit(alignment)):
            raise TunerError(f"{route.problem}: {reason}; {trouble}, and every plan splits K")
        route.runner.launch(plan, call)
        return Explanation(None, f"{reason}; {trouble}, so K was not split")

    def _prepare(self, row: Any, plans: list[Plan]) -> Route:
        """A route for the first of the plans that can run here."""
        problem = problem_of(row)
        runner = Runner(self._backend, problem, self.workspace_bytes)
        self._cleanup.callback(runner.close)
        trouble = ""
        for plan in plans:
            try:
                runner.prepare(plan)
            except PlanError as error:
                trouble = str(error)
                continue
            what = f"the best library plan ran, since {trouble}" if trouble else _RAN[plan.kind]
            explanation = Explanation(row, f"{row.layer}: {what}")
            return Route(problem, False, runner, explanation, plan, runner.alignment(plan))
        return Route(problem, False, runner, Explanation(None, trouble))

    def _miss(self, p: Problem) -> str:
        if self._mode == "off":
            return "the mode is off"
        if not self.match:
            return self.match.reason
        if any((q.m, q.n, q.k) == (p.m, p.n, p.k) for q in self._tuned):
            return "this shape is tuned with other types, transposes, strides or beta"
        return "no row has this problem"


def _match(tables: dict[Target, Any], here: Target) -> Match:
    if here in tables:
        return Match(tables[here], f"tuned for {here}")
    others = f"; tuned for {' and '.join(map(str, tables))}" if tables else ""
    return Match(None, f"no table for {here}{others}")


def _fault_key(problem: Problem) -> tuple[DType, DType, int, int]:
    return problem.dtype, problem.out_dtype, problem.m, problem.k
