"""The shapes that `gemm/pipeline.cuh` can take for a problem, most promising first."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

from tuner.core.plans.plan import Steps
from tuner.core.problem import Problem
from tuner.kernels.family import Family, KernelRequest, varied
from tuner.kernels.formats import PACK_BYTES, format_headers, is_decodable
from tuner.kernels.linear.product import linear_plan
from tuner.kernels.linear.ring_shape import HALF_SM, WHOLE_SM, RingShape, predict_us
from tuner.kernels.source import HOPPER, MAX_SIZE

# With fewer tokens the small-batch kernel starts sooner, unless the start is hidden by overlap.
MIN_TOKENS, MAX_TOKENS = 9, 256
# 4-bit weights would have to be widened for the library, so a pipeline competes for much longer.
MAX_4_BIT_TOKENS = 4096
MULTIPLIER, MULTIPLIER_HEADER = "Warpgroups", "mma/warpgroups.cuh"

MAX_STAGES = 32
# Under overlap, the small kernels before and after need theirs at the same time: 1 KiB a block.
NEIGHBOURS_BYTES = 11 << 10
WIDTHS = range(8, MAX_TOKENS + 1, 8)
# By the weights' bits: a line or two of W, or for 4 bits also less, since x would fill the ring.
DEPTHS = {16: (64, 128), 8: (128, 256), 4: (64, 128, 256, 512)}
MOST_CANDIDATES, PLENTY_OF_BLOCKS = 16, 600


def applies(p: Problem, architecture: int) -> bool:
    most = MAX_4_BIT_TOKENS if p.quantization.scales_weights else MAX_TOKENS
    return p.n <= most and can_copy(p, architecture)


def can_copy(p: Problem, architecture: int) -> bool:
    """Says whether W and x can go through a ring."""
    # Rows start and end on a copy's bounds, and so does each half of a gate's [in, out] row.
    bounds = (
        *map(p.a_dtype.bytes_of, (p.lda, p.k, p.outputs if p.transa == "N" else 0)),
        p.dtype.bytes_of(p.ldb),
    )
    return (
        architecture == HOPPER
        and is_decodable(p)
        and p.transb == "N"
        and p.batch == 1
        and max(p.m, p.k) <= MAX_SIZE
        and all(bound % PACK_BYTES == 0 for bound in bounds)
    )


def can_stay(p: Problem) -> bool:
    """Scales that hold for all of k have one place in the ring, which the next job would take."""
    return not p.quantization.scales_sums or bool(p.quantization.weight_grid.depth)


def variants(request: KernelRequest) -> list[RingShape]:
    p, overlap = request.problem, request.overlap
    if p.n < MIN_TOKENS and not overlap:
        return []
    costs = ((predict_us(p, request.card, s), s) for s in valid_shapes(p, overlap))
    return varied(costs, kin=lambda s: (s.groups, s.width, s.blocks_k, s.teams))[:MOST_CANDIDATES]


def rows_for(p: Problem) -> list[int]:
    """Of the counts of rows that give as many blocks, returns the least."""
    step = 16 if p.transa == "N" and p.epilogue.is_gated else 8
    return [*{math.ceil(p.m / x): x for x in range(256, 0, -step)}.values()]


def valid_shapes(p: Problem, overlap: bool) -> Iterator[RingShape]:
    widths = {math.ceil(p.n / x): x for x in reversed(WIDTHS) if x >= min(p.n, 16)}.values()
    # Products of 16-bit weights run while their warps wait, and so need no more of those.
    clusters, teams = ((1, 2, 3, 4, 6, 8), (1, 2, 3, 4)) if p.is_quantised else ((1, 2, 4, 8), (1,))
    for rows, width, cluster in product(rows_for(p), widths, clusters):
        # Splitting k has no use where there are blocks enough for any card.
        unsplit = math.ceil(p.m / rows) * math.ceil(p.n / width) > PLENTY_OF_BLOCKS
        for depth, count in product(DEPTHS[p.a_dtype.bits], teams):
            bare = RingShape(rows, width, cluster, depth, stages=0, teams=count)
            if bare.groups * count <= 4 and not (unsplit and cluster * count > 1):
                yield from with_stages(p, bare, overlap)


def with_stages(p: Problem, bare: RingShape, overlap: bool) -> Iterator[RingShape]:
    """Yields the shape with the stages that fill half an SM, and a whole one, if it is valid."""
    steps = bare.steps(p)
    idle_k = steps * bare.depth * bare.blocks_k > 1.15 * p.k + DEPTHS[p.a_dtype.bits][0]
    if idle_k or not bare.has_registers(p):
        return
    rooms = HALF_SM, WHOLE_SM - NEIGHBOURS_BYTES * overlap
    # Blocks that stay fill their share of an SM, so that no SM gets more of them than another.
    for room in [rooms[2 - bare.stays]] if bare.stays else rooms:
        stages = (room - bare.shared_bytes(p)) // bare.stage_bytes(p)
        stages = min(stages, MAX_STAGES) if bare.stays else min(stages, MAX_STAGES, steps)
        while stages > 0 and bare._replace(stages=stages).shared_bytes(p) > room:  # their scales
            stages -= 1
        shape = bare._replace(stages=stages - stages % bare.teams)
        is_deep = shape.stages >= (3 if bare.stays else min(max(3, 2 * bare.teams), steps))
        is_new = room == HALF_SM or shape.shared_bytes(p) > HALF_SM
        if is_deep and is_new and shape.handed_bytes <= shape.stages * shape.stage_bytes(p):
            yield shape


def plan(request: KernelRequest, shape: RingShape, pitch: int = 0) -> Steps:
    p = request.problem
    summary = f"pipeline, block {shape.rows}x{shape.width}, {shape.stages} stages of {shape.depth}"
    summary += f", {shape.teams} teams" if shape.teams > 1 else ""
    blocks = shape.blocks(p)
    return linear_plan(
        FAMILY,
        request,
        "Pipeline",
        summary,
        choices=choices_of(p, shape) | {"jobs": blocks, "blocks": blocks},
        pitch=pitch,
        blocks=blocks,
        cluster=shape.blocks_k,
        **launch_of(p, shape),
    )


def _decoder(p: Problem) -> tuple[str, str]:
    """Returns the struct that brings the weights to the multiplier, and its header."""
    if p.quantization.scales_weights:
        return "GroupedOutIn", "gemm/grouped_weights.cuh"
    if p.quantization.scales_sums:
        return "ScaledOutIn", "gemm/scaled_weights.cuh"
    return "OutIn" if p.transa == "T" else "InOut", "gemm/dense_weights.cuh"


def choices_of(p: Problem, shape: RingShape) -> dict[str, int]:
    choices = {key: value for key, value in shape._asdict().items() if key != "stays"}
    return choices | {"residents": shape.residents, "shared_bytes": shape.shared_bytes(p)}


def launch_of(p: Problem, shape: RingShape) -> dict[str, Any]:
    """Returns the keywords for `specialise`."""
    return {
        "slots": [_decoder(p)[0], MULTIPLIER],
        "threads": shape.threads,
        "residents": shape.residents,
        "shared_bytes": shape.shared_bytes(p),
        "architecture": HOPPER,
        "specific": True,
    }


FAMILY: Family[RingShape] = Family(
    name="pipeline",
    headers=lambda p: (*format_headers(p), _decoder(p)[1], MULTIPLIER_HEADER, "gemm/pipeline.cuh"),
    applies=applies,
    variants=variants,
    build=plan,
)
