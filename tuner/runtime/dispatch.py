"""Chooses a plan for each call, by the rules of `Context` in `templates/context.hpp`."""

from dataclasses import dataclass, fields
from types import ModuleType
from typing import Any

from tuner.backends.interface import Arguments, Backend, Gemm
from tuner.dtypes import DType
from tuner.errors import InputError, NotTunedError, PlanError, TunerError
from tuner.plan import DEFAULT, Classic, Lt, Plan
from tuner.problem import Problem
from tuner.runtime.layouts import Reading, without_idle_strides
from tuner.target import Target

MODES = ("prefer", "require", "off")
_FORMAT = 1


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
    gemm: Gemm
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
        self.match = _match(module, backend.target)
        self._backend, self._mode = backend, mode
        self._gemms: dict[Problem, Gemm] = {}
        self._rows: dict[Problem, list[Any]] = {}
        for row in self.match.table.rows if self.match else ():
            self._rows.setdefault(without_idle_strides(_problem(row)), []).append(row)
        # The default goes wrong in how it splits K, so the same weights are at risk elsewhere.
        rows = (row for table in module.tables for row in table.rows)
        self._suspects = {_fault_key(_problem(row)) for row in rows if row.default_is_wrong}

    def close(self) -> None:
        while self._gemms:
            self._gemms.popitem()[1].close()

    def route(self, readings: list[Reading], layer: str | None) -> Route:
        for problem, swapped in readings if self._mode != "off" else ():
            if rows := self._rows.get(without_idle_strides(problem)):
                return self._tuned(next((r for r in rows if r.layer == layer), rows[0]), swapped)
        problem, swapped = readings[0]
        return Route(problem, swapped, self._gemm(problem), Explanation(None, self._miss(problem)))

    def run(self, route: Route, call: Arguments) -> Explanation:
        bits = call.a | call.b | call.c | 256
        alignment = bits & -bits
        reason = route.explanation.reason
        if route.explanation and alignment < route.alignment:
            reason = "a pointer is misaligned"
        elif route.explanation:
            try:
                route.gemm.launch(route.plan, call)
            except PlanError as error:
                reason = f"the library refuses the stored plan: {error}"
            else:
                return route.explanation

        if self._mode == "require":
            raise NotTunedError(f"{route.problem} has no tuned plan: {reason}")
        if _fault_key(route.problem) not in self._suspects:
            route.gemm.launch(DEFAULT, call)
            return Explanation(None, f"{reason}; the default ran")
        trouble = "the default was found wrong for these weights"
        if not (plan := route.gemm.unsplit(alignment)):
            raise TunerError(f"{route.problem}: {reason}; {trouble}, and every plan splits K")
        route.gemm.launch(plan, call)
        return Explanation(None, f"{reason}; {trouble}, so K was not split")

    def _tuned(self, row: Any, swapped: bool) -> Route:
        problem, plan = _problem(row), _plan(row)
        gemm = self._gemm(problem)
        if isinstance(plan, Lt) and not gemm.accepts(plan):
            refused = Explanation(None, "the library refuses the stored plan")
            return Route(problem, swapped, gemm, refused)
        what = "the default ran, as nothing beat it" if plan == DEFAULT else "the tuned plan ran"
        explanation = Explanation(row, f"{row.layer}: {what}")
        return Route(problem, swapped, gemm, explanation, plan, gemm.alignment(plan))

    def _miss(self, p: Problem) -> str:
        if self._mode == "off":
            return "the mode is off"
        if not self.match:
            return self.match.reason
        if any((q.m, q.n, q.k) == (p.m, p.n, p.k) for q in self._rows):
            return "this shape is tuned with other types, transposes, strides or beta"
        return "no row has this problem"

    def _gemm(self, problem: Problem) -> Gemm:
        if problem not in self._gemms:
            self._gemms[problem] = self._backend.blas.bind(problem, self.workspace_bytes)
        return self._gemms[problem]


def _match(module: ModuleType, here: Target) -> Match:
    tables = {Target(**vars(table.target)): table for table in module.tables}
    if here in tables:
        return Match(tables[here], f"tuned for {here}")
    others = f"; tuned for {' and '.join(map(str, tables))}" if tables else ""
    return Match(None, f"no table for {here}{others}")


def _problem(row: Any) -> Problem:
    types = {"dtype": DType(row.problem.dtype), "out_dtype": DType(row.problem.out_dtype)}
    return Problem(**vars(row.problem) | types)


def _plan(row: Any) -> Plan:
    kinds: dict[str, type[Classic | Lt]] = {"classic": Classic, "lt": Lt}
    if kind := kinds.get(row.plan.kind):
        return kind(**{field.name: getattr(row.plan, field.name) for field in fields(kind)})
    return DEFAULT


def _fault_key(problem: Problem) -> tuple[DType, DType, int, int]:
    return problem.dtype, problem.out_dtype, problem.m, problem.k
