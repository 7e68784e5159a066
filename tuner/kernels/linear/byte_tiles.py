"""The shapes that `gemm/byte_tiles.cuh` can take for a product whose x is in bytes."""

import math
from typing import Any, NamedTuple

from tuner.core.plans.plan import Steps
from tuner.core.plans.sharing import round_up
from tuner.core.plans.space import Card
from tuner.core.problem import Problem
from tuner.kernels.cards import HOPPER, shared_bytes
from tuner.kernels.family import Family, KernelRequest, in_turns
from tuner.kernels.formats import format_headers
from tuner.kernels.linear import pipeline
from tuner.kernels.linear.product import grid_of, linear_plan
from tuner.kernels.linear.ring_shape import COPIERS, NEIGHBOURS_BYTES
from tuner.kernels.prologues.byte_inputs import type_in_words

# The values of k in a stage, and the tokens of a warpgroup.
DEPTH, GROUP = 128, 64
MIN_TOKENS, MOST_STAGES, MOST_CANDIDATES = 65, 12, 4
ROWS = 64, 96, 128, 192, 256
# Rough times, on an H200, of a block, and of a step with each of its rows, tokens and sums.
BLOCK_US, STEP_US, ROW_US, TOKEN_US, SUM_US = 2, 0.05, 1.2e-3, 1.8e-3, 6e-6


class TileShape(NamedTuple):
    """The template's choices, which it describes."""

    rows: int
    width: int
    stages: int
    stays: int = 0  # blocks on each SM that take job after job, or 0 if each job has its own

    @property
    def words(self) -> str:
        words = f"{self.rows} rows, {self.stages} stages"
        return f"{words}, stays {self.stays}" if self.stays else words

    @property
    def shared_bytes(self) -> int:
        """After the stages come their barriers and scales."""
        rest = self.stages * (16 + 4 * (8 + self.width)) + 1
        return self.stages * DEPTH * (self.rows + self.width) + round_up(rest, 1024)

    def blocks(self, p: Problem) -> int:
        return math.ceil(p.m / self.rows) * math.ceil(p.n / self.width)


def filling(rows: int, width: int) -> TileShape:
    """Returns the shape whose ring fills an SM, but for what its neighbours in time need."""
    shapes = (TileShape(rows, width, stages) for stages in range(MOST_STAGES, 1, -1))
    room = shared_bytes(HOPPER) - NEIGHBOURS_BYTES
    return next(x for x in shapes if x.shared_bytes <= room)


def applies(p: Problem, architecture: int) -> bool:
    """Outputs are stored in whole packs. A gate's up rows start on a block of scales."""
    multiple = 128 if p.epilogue.is_gated and p.quantization.weight_grid.depth else 8
    stores = p.out_dtype.is_half and p.outputs % multiple == p.ldc % 8 == 0
    return stores and p.has_rounded_x and architecture == HOPPER and pipeline.can_copy(p, HOPPER)


def variants(request: KernelRequest) -> list[TileShape]:
    p = request.problem
    if p.n < MIN_TOKENS:
        return []
    best = sorted(valid_shapes(p), key=lambda s: predict_us(p, request.card, s))[:MOST_CANDIDATES]
    # Blocks that stay fetch a job's first stages while they store the last one's outputs.
    staying = [s._replace(stays=1) for s in best[:2] if s.blocks(p) > request.card.sm_count]
    return in_turns([best, staying])


def valid_shapes(p: Problem) -> list[TileShape]:
    rows = [x for x in ROWS if x % 64 == 0 or not p.epilogue.is_gated]
    return [filling(x, width) for x in rows for width in (GROUP, 2 * GROUP)]


def predict_us(p: Problem, card: Card, s: TileShape) -> float:
    step_us = STEP_US + s.rows * (ROW_US + s.width * SUM_US) + s.width * TOKEN_US
    return math.ceil(s.blocks(p) / card.sm_count) * (BLOCK_US + p.k / DEPTH * step_us)


def constants_of(s: TileShape, rounds_y: bool = False) -> dict[str, int]:
    choices = {"rows": s.rows, "width": s.width, "stages": s.stages, "depth": DEPTH}
    fixed = {"blocks_k": 1, "teams": 1, "rounds_y": int(rounds_y)}
    return choices | fixed | {"shared_bytes": s.shared_bytes}


def launch_of(s: TileShape) -> dict[str, Any]:
    """Returns the keywords for `specialise`."""
    threads = 2 * s.width + COPIERS
    return {
        "threads": threads,
        "shared_bytes": s.shared_bytes,
        "architecture": HOPPER,
        "specific": True,
    }


def plan(request: KernelRequest, shape: TileShape, pitch: int = 0) -> Steps:
    p, jobs = request.problem, shape.blocks(request.problem)
    blocks = min(jobs, shape.stays * request.card.sm_count or jobs)
    summary = f"{type_in_words(p)} tiles of {shape.rows}x{shape.width}, {shape.stages} stages"
    return linear_plan(
        FAMILY,
        FAMILY.headers(request.problem),
        request,
        "ByteTiles",
        f"{summary}, stays {shape.stays}" if shape.stays else summary,
        choices=constants_of(shape) | {"jobs": jobs, "blocks": blocks},
        pitch=pitch,
        cluster=1,
        **({"blocks": blocks} if blocks < jobs else grid_of(request, jobs, shape.width)),
        **launch_of(shape),
    )


FAMILY: Family[TileShape] = Family(
    name="byte_tiles",
    headers=lambda p: (*format_headers(p), "gemm/byte_tiles.cuh"),
    applies=applies,
    variants=variants,
    build=plan,
)
