"""Reads a generated module back into problems and plans."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cache
from types import ModuleType, SimpleNamespace
from typing import Any

from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.errors import InputError
from tuner.core.launch import LAUNCH_VERSION, Kernel, Launch, arguments_of
from tuner.core.lookup import RowOfCounts, choose_row
from tuner.core.plan import DEFAULT, Classic, LibraryCall, LibraryPlan, Lt, Solution, Step, Steps
from tuner.core.problem import Problem
from tuner.core.quantization import Quantization
from tuner.core.sharing import Sharing
from tuner.core.target import Conditions, Target
from tuner.runtime.layouts import without_idle_strides

_FORMAT = 3


@dataclass(frozen=True)
class TunedRow(RowOfCounts):
    layer: str
    pass_: str
    first_tokens: int
    last_tokens: int
    problem: Problem
    steps: Steps | None
    plan: LibraryPlan | None  # None under another version of the library
    source: Any  # the generated `Row`


def check_module(module: ModuleType) -> None:
    version = getattr(module, "FORMAT", None)
    if not isinstance(version, int):
        raise InputError(f"{module!r} is not a module that gemm-tuner generated")
    if version < _FORMAT:
        advice = "render it again with `gemm-tuner render`, which needs no GPU"
        raise InputError(f"{module.__name__} is from an earlier gemm-tuner; {advice}")
    if version > _FORMAT:
        raise InputError(f"{module.__name__} has format {version}, which needs a newer gemm-tuner")


def joined(*modules: ModuleType) -> ModuleType:
    """One that has all their rows and layers, and is the same one each time."""
    for module in modules:
        check_module(module)
    if len({module.workspace_bytes for module in modules}) > 1:
        sizes = " and ".join(f"{x.__name__} has {x.workspace_bytes:,} bytes" for x in modules)
        raise InputError(f"modules that are used together need the same `workspace`, but {sizes}")
    # A call may run any module's row, so one's promise would be taken for the others' layers too.
    if len({module.overlap for module in modules}) > 1:
        keys = " and ".join(f"{x.__name__} has {str(x.overlap).lower()}" for x in modules)
        raise InputError(f"modules that are used together need the same `overlap`, but {keys}")
    return modules[0] if len(modules) == 1 else _joined(modules)


@cache
def _joined(modules: tuple[ModuleType, ...]) -> ModuleType:
    tables: dict[Target, Any] = {}
    whole = ModuleType(" and ".join(module.__name__ for module in modules))
    conditions = conditions_of(modules[0]) if modules else Conditions()
    vars(whole).update(workspace_bytes=conditions.workspace_bytes, overlap=conditions.overlap)
    vars(whole).update(linear_layers={}, expert_layers={})
    for place, module in enumerate(modules):
        for target, table in tables_by_target(module).items():
            tables.setdefault(target, SimpleNamespace(target=table.target, rows=()))
            tables[target].rows += table.rows
        whole.linear_layers.update({(place, x): y for x, y in module.linear_layers.items()})
        whole.expert_layers.update({(place, x): y for x, y in module.expert_layers.items()})
    vars(whole)["tables"] = tuple(tables.values())
    return whole


def conditions_of(module: ModuleType) -> Conditions:
    return Conditions(workspace_bytes=module.workspace_bytes, overlap=module.overlap)


def tables_by_target(module: ModuleType) -> dict[Target, Any]:
    return {Target(**vars(table.target)): table for table in module.tables}


def rows_for(tables: dict[Target, Any], here: Target) -> list[TunedRow]:
    """Kernels owe nothing to the library, so with another version their rows still hold."""
    if here in tables:
        return [*map(_row, tables[here].rows)]
    cards = (tables[x] for x in tables if replace(x, version=here.version) == here)
    rows = (_row(row) for table in cards for row in table.rows)
    return [replace(x, plan=None) for x in rows if x.steps and not x.steps.library_calls]


class RowIndex:
    """Keeps `choose_row` from reading every row of a large table."""

    def __init__(self, rows: list[TunedRow]) -> None:
        self._by_sizes: dict[tuple[int, ...], list[tuple[int, TunedRow]]] = {}
        for place, row in enumerate(rows):
            sizes = {"m": row.problem.m, "n": row.problem.n, "k": row.problem.k}
            if row.first_tokens < row.last_tokens:
                sizes[row.axis] = 0
            self._by_sizes.setdefault(tuple(sizes.values()), []).append((place, row))

    def sized_like(self, p: Problem) -> Iterator[tuple[TunedRow, Problem]]:
        """Each row that has these m, n and k, with its problem at them."""
        keys = (p.m, p.n, p.k), (p.m, 0, p.k), (p.m, p.n, 0)
        for _, row in sorted(x for key in keys for x in self._by_sizes.get(key, ())):
            count, first, last = getattr(p, row.axis), row.first_tokens, row.last_tokens
            if first == last or first <= count <= last:
                yield row, row.problem_at(count)

    def find(self, p: Problem, layer: str | None) -> tuple[TunedRow, Problem] | None:
        """An array with one column does not tell its leading dimension, so the rows supply it."""
        wanted = without_idle_strides(p)
        alike = [(row, x) for row, x in self.sized_like(p) if without_idle_strides(x) == wanted]
        if not alike:
            return None
        _, problem = min(alike, key=lambda found: (found[0].layer != layer, found[1] != p))
        return choose_row((row for row, _ in alike), problem, layer), problem


def problem_of(problem: Any) -> Problem:
    named = {"dtype": DType, "out_dtype": DType, "weight_dtype": DType, "epilogue": Epilogue}
    values = vars(problem) | {"quantization": Quantization(problem.quantization)}
    return Problem(**values | {x: kind(values[x]) for x, kind in named.items() if values[x]})


def _row(row: Any) -> TunedRow:
    counts, problem = (row.first_tokens, row.last_tokens), problem_of(row.problem)
    return TunedRow(row.layer, row.pass_, *counts, problem, _steps(row), _plan(row.plan), row)


def _steps(row: Any) -> Steps | None:
    if not row.steps:
        return None
    return Steps(
        family="table",
        summary="",
        steps=tuple(map(_step, row.steps)),
        scratch_bytes=row.scratch_bytes,
        sharing=Sharing(*row.sharing),
    )


def _step(step: Any) -> Step:
    arguments = arguments_of(step.arguments)
    if not step.kernel:
        plan = _lt(step.plan) if step.plan.kind == "lt" else DEFAULT
        return LibraryCall(problem=problem_of(step.problem), plan=plan, arguments=arguments)
    if step.kernel.version > LAUNCH_VERSION:
        raise InputError(f"the launch of {step.kernel.name} needs a newer gemm-tuner")
    given = vars(step.kernel)
    kernel = Kernel(**_fields_of(Kernel, given))
    return Launch(kernel=kernel, arguments=arguments, **_fields_of(Launch, given))


def _plan(plan: Any) -> LibraryPlan:
    if plan.kind == "lt":
        return _lt(plan)
    if plan.kind == "solution":
        return Solution(algo=plan.algo)
    return Classic(algo=plan.algo) if plan.kind == "classic" else DEFAULT


def _lt(plan: Any) -> Lt:
    return Lt(**_fields_of(Lt, vars(plan)))


def _fields_of(kind: type, given: dict[str, Any]) -> dict[str, Any]:
    return {x.name: given[x.name] for x in fields(kind) if x.name in given}
