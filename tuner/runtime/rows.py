"""Reads the rows of a generated module back into problems and plans."""

from dataclasses import fields, replace
from types import ModuleType
from typing import Any

from tuner.dtypes import DType
from tuner.plan import DEFAULT, Classic, Generated, Lt, Piece, Pieces, Plan
from tuner.problem import Problem
from tuner.target import Target


def tables_by_target(module: ModuleType) -> dict[Target, Any]:
    return {Target(**vars(table.target)): table for table in module.tables}


def usable_rows(tables: dict[Target, Any], here: Target) -> list[tuple[Any, list[Plan]]]:
    """Each row that holds here, with its plans from the fastest down."""
    if here in tables:
        return [(row, _plans(row)) for row in tables[here].rows]
    # Generated kernels owe nothing to the library, so those of this card outlive an upgrade.
    cards = (tables[there] for there in tables if replace(there, version=here.version) == here)
    return [(row, _plans(row)[:1]) for table in cards for row in table.rows if row.kernel]


def problem_of(row: Any) -> Problem:
    types = {"dtype": DType(row.problem.dtype), "out_dtype": DType(row.problem.out_dtype)}
    return Problem(**vars(row.problem) | types)


def _plans(row: Any) -> list[Plan]:
    plans: list[Plan] = []
    if row.kernel:
        plans.append(Generated(**vars(row.kernel)))
    if row.pieces:
        plans.append(Pieces(pieces=tuple(map(_piece, row.pieces))))
    if row.plan.kind == "lt":
        return [*plans, _lt(row.plan)]
    return [*plans, Classic(algo=row.plan.algo) if row.plan.kind == "classic" else DEFAULT]


def _piece(piece: Any) -> Piece:
    copy = Generated(**vars(piece.copy)) if piece.copy else None
    return Piece(problem_of(piece), piece.first_row, _lt(piece.plan), copy)


def _lt(plan: Any) -> Lt:
    return Lt(**{field.name: getattr(plan, field.name) for field in fields(Lt)})
