"""Picks a model's rows out of the stored results: one table for each target."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tuner.errors import InputError, NotTunedError
from tuner.model import Call, Layer, Model
from tuner.names import identifier
from tuner.plan import Generated, kernels_of
from tuner.problem import Pass, Problem
from tuner.result import Result, Results
from tuner.target import Target


@dataclass(frozen=True)
class Row:
    call: Call
    result: Result


@dataclass(frozen=True)
class Table:
    target: Target
    rows: list[Row]
    classic: dict[str, tuple[int, ...]]


def build_tables(
    model: Model, stored: Mapping[Target, Results], allow_untuned: bool
) -> list[Table]:
    """A problem with no row runs the default."""
    tables = [
        _table(model, target, stored[target])
        for target in sorted(stored)
        if model.targets is None or target.name in model.targets
    ]
    tables = [table for table in tables if table.rows]
    if not allow_untuned:
        if model.targets is None:
            _require(model, tables, "on any target")
        for name in model.targets or ():
            if name not in (known := sorted(target.name for target in stored)):
                there = f"there are results for {', '.join(known)}" if known else "there are none"
                raise NotTunedError(f"{model.file_name}: targets: no results for {name}; {there}")
            _require(model, [table for table in tables if table.target.name == name], f"on {name}")
    return tables


def kernels_by_template(tables: list[Table]) -> dict[str, list[Generated]]:
    """Every kernel that a winner needs, once, in the order of the rows."""
    groups: dict[str, dict[Generated, None]] = {}
    for table in tables:
        for row in table.rows:
            for kernel in kernels_of(row.result.winner.plan):
                groups.setdefault(kernel.template, {})[kernel] = None
    return {template: list(kernels) for template, kernels in groups.items()}


def untuned_calls(model: Model, tables: list[Table]) -> list[Call]:
    tuned = {row.call for table in tables for row in table.rows}
    return [call for call in model.calls if call not in tuned]


def _require(model: Model, tables: list[Table], where: str) -> None:
    if missing := untuned_calls(model, tables):
        some = ", ".join(map(str, missing[:3])) + (", ..." if len(missing) > 3 else "")
        raise NotTunedError(
            f"{model.file_name}: {len(missing)} of {len(model.calls)} problems are not tuned "
            f"{where} ({some}). Run `gemm-tuner tune` on the GPU, or render with --allow-untuned "
            "to give them the default"
        )


def _table(model: Model, target: Target, results: Results) -> Table:
    found = {
        call.problem: results[call.problem, model.conditions]
        for call in model.calls
        if (call.problem, model.conditions) in results
    }
    classic: dict[str, tuple[int, ...]] = {}
    for layer in model.layers:
        for name, ids in _classic_ids(layer, found):
            if classic.setdefault(name, ids) is not ids:
                raise InputError(
                    f"{model.file_name}: two layers give `classic::{name}`; rename one"
                )
    rows = [Row(call, found[call.problem]) for call in model.calls if call.problem in found]
    return Table(target, rows, classic)


def _classic_ids(
    layer: Layer, results: Mapping[Problem, Result]
) -> Iterator[tuple[str, tuple[int, ...]]]:
    """For each shape that has all three passes. Where there are several, the name has the shape."""
    shapes: dict[Problem, dict[Pass, Problem]] = {}
    for call in layer.calls:
        shapes.setdefault(call.forward, {})[call.pass_] = call.problem
    for p, passes in shapes.items():
        if len(passes) == len(Pass) and all(problem in results for problem in passes.values()):
            sizes = (p.batch, p.m, p.n, p.k) if p.batch > 1 else (p.m, p.n, p.k)
            suffix = "_" + "x".join(map(str, sizes)) if len(shapes) > 1 else ""
            ids = tuple(results[passes[which]].classic_id for which in Pass)
            yield identifier(layer.name + suffix), ids
