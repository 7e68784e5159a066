"""Cuts a product whose output is not aligned into pieces that are.

The library's fast kernels need m and ldc to be multiples of 16 bytes. On an odd vocabulary it falls
back on kernels that are several times slower.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tuner.core.operands import Source
from tuner.core.plans.launch import Argument, Launch
from tuner.core.plans.plan import DEFAULT, Default, LibraryCall, Lt, Step, Steps
from tuner.core.plans.space import Card
from tuner.core.problem import Problem
from tuner.kernels.cards import FIRST_ARCHITECTURE
from tuner.kernels.family import Family
from tuner.kernels.source import MAX_SIZE, scratch_room, specialise

ALIGNED = 8  # elements
MIN_ROWS = 256
MAX_PIECES = 64
# As in templates/kernels/gemm/copy_rows.cuh.
COPY_THREADS, COPY_PACKS = 256, 4
PIECES = "pieces"  # the family's name


class Piece(NamedTuple):
    """Some rows of the output. With `copy`, they go through the workspace."""

    problem: Problem
    first_row: int
    plan: Lt | Default = DEFAULT
    copy: Launch | None = None


def in_steps(pieces: Sequence[Piece]) -> Steps:
    steps: list[Step] = []
    for p, first_row, plan, copy in pieces:
        skipped = p.out_dtype.bytes_of(first_row)
        rows = Argument(Source.C, skipped)
        arguments = (
            Argument(Source.A, first_row * _row_bytes(p)),
            Argument(Source.B),
            Argument(Source.WORKSPACE) if copy else rows,
            Argument(Source.BIAS, skipped * p.epilogue.has_bias),
            Argument(Source.RESIDUAL, skipped * p.residual),
        )
        steps.append(LibraryCall(problem=p, plan=plan, arguments=arguments))
        if copy:
            shifted = (rows if x.source is Source.C else x for x in copy.arguments)
            steps.append(replace(copy, arguments=tuple(shifted)))
    staged = [x.problem.out_dtype.bytes_of(x.problem.c.extent) for x in pieces if x.copy]
    return Steps(
        family=PIECES,
        summary=f"{len(pieces)} staged pieces" if staged else "body and tail",
        steps=tuple(steps),
        scratch_bytes=-(-max(staged, default=0) // 256) * 256,
    )


def _row_bytes(p: Problem) -> int:
    """Returns the bytes from the weights of one output to those of the next."""
    return p.a_dtype.bytes_of(p.lda if p.transa == "T" else 1)


def applies(p: Problem, architecture: int) -> bool:
    inputs_aligned = p.lda % ALIGNED == p.ldb % ALIGNED == 0
    sixteen_bit = p.dtype.is_half and p.out_dtype.is_half
    if not (inputs_aligned and sixteen_bit and p.batch == 1 and MIN_ROWS <= p.m <= MAX_SIZE):
        return False
    if p.epilogue.is_gated or p.is_quantised:
        return False
    if p.ldc % ALIGNED == 0:
        return p.m % ALIGNED != 0
    # The last staged piece starts at an odd row. That keeps a transposed A aligned, but no bias.
    plain = not p.accumulate and not p.epilogue.has_bias
    return architecture >= FIRST_ARCHITECTURE and p.transa == "T" and plain


def designs(p: Problem, card: Card, workspace_bytes: int) -> list[list[Piece]]:
    if p.ldc % ALIGNED == 0:
        body = p.m - p.m % ALIGNED
        return [[Piece(replace(p, m=body), 0), Piece(replace(p, m=p.m - body), body)]]
    # A piece should still be in L2 when it is copied out, and leave the library some workspace.
    room = (
        min(scratch_room(workspace_bytes), card.l2_bytes * 2 // 3) // (2 * p.n * ALIGNED) * ALIGNED
    )
    fewest = max(2, math.ceil(p.m / room)) if room else MAX_PIECES
    return [_staged(p, count) for count in (fewest, fewest + 1) if count < MAX_PIECES]


def _staged(p: Problem, count: int) -> list[Piece]:
    """Makes equal pieces, each written to the workspace and copied out.

    The last one overlaps its neighbour, so there is no odd tail and one plan serves them all.
    """
    rows = math.ceil(p.m / (count * ALIGNED)) * ALIGNED
    piece = replace(p, m=rows, ldc=rows)
    copy = specialise(
        FAMILY.headers(p),
        "CopyRows",
        piece,
        "copy out of the workspace",
        constants=(("int", {"m": rows, "n": p.n}), ("i64", {"ldc": p.ldc})),
        parameters={"const u16* from": "workspace", "u16* to": "c", "int rows": "tokens"},
        blocks=math.ceil((rows // ALIGNED + 1) / (COPY_THREADS * COPY_PACKS)) * p.n,
        threads=COPY_THREADS,
    )
    return [Piece(piece, min(first, p.m - rows), copy=copy) for first in range(0, p.m, rows)]


FAMILY: Family[list[Piece]] = Family(
    name=PIECES,
    headers=lambda _: ("gemm/copy_rows.cuh",),
    applies=applies,
    variants=lambda request: designs(
        request.problem, request.card, request.conditions.workspace_bytes
    ),
    build=lambda _, design: in_steps(design),
)
