"""The shapes that a pipeline can take on mma.sync, and how long each is likely to run.

The model is fitted to 900 kernels on 28 problems, on an H100 that was held to sm_80's instructions.
For another card it takes that card's SMs, and its rates of reading and of multiplying.
"""

import math
from collections.abc import Iterator
from itertools import product

from tuner.core.plans.sharing import round_up
from tuner.core.plans.space import Card
from tuner.core.problem import Problem
from tuner.kernels.cards import SM_REGISTERS, shared_bytes
from tuner.kernels.linear.ring_shape import (
    DEPTHS,
    PLENTY_OF_BLOCKS,
    RingShape,
    rows_for,
    widths_for,
)

WIDTHS = 8, 16, 24, 32, 40, 48, 64, 80, 96, 128
TILES, TEAMS, PARTS = (1, 2, 4), (1, 2, 3, 4, 6, 8), (1, 2, 3, 4, 6, 8)
WARPS = range(4, 17)
MOST_SPLIT_BLOCKS = 400

LAUNCH_US, WAVE_US, STEP_US, ROUND_TRIP_US, FINISH_US = 1.6, 1.3, 0.15, 0.24, 1.6
# Of an SM: for a strip's slice that is decoded, for an MMA at best, and for a warp's load of x.
DECODE_US, MMA_US, LOAD_US = 3e-3, 8.7e-4, 7.9e-4
IDLE_WARPS = 0.58  # An SM takes as long as if it had so many more warps, which did nothing.
SM_BYTES_PER_US = 140e3
STORED_US, HANDED_US = 2.9e-4, 9.7e-5  # for each sum


def layouts(p: Problem) -> Iterator[RingShape]:
    """Yields each with no stages yet."""
    for tiles, width in product(TILES, widths_for(p, WIDTHS)):
        for rows, teams in product(rows_for(p, tiles), TEAMS):
            jobs = math.ceil(p.m / rows) * math.ceil(p.n / width)
            bare = RingShape(rows, width, 1, 0, 0, teams=teams, tiles=tiles)
            if bare.warps in WARPS and (teams == 1 or jobs <= PLENTY_OF_BLOCKS):
                parts = (x for x in PARTS if x == 1 or x * jobs <= MOST_SPLIT_BLOCKS)
                for count, depth in product(parts, DEPTHS[p.a_dtype.bits]):
                    yield bare._replace(blocks_k=count, depth=depth)


def predict_us(p: Problem, card: Card, architecture: int, s: RingShape) -> float:
    """Adds up four limits that overlap only partly, and then each block's ending."""
    per_sm, steps = math.ceil(s.blocks(p) / card.sm_count), s.steps(p)
    fit_two = s.shared_bytes(p) <= shared_bytes(architecture, 2)
    fit_two = fit_two and 2 * s.registers(p) * round_up(s.threads, 128) <= SM_REGISTERS
    sharing = min(per_sm, s.stays or 1 + fit_two)
    waves, warps = math.ceil(per_sm / sharing), s.warps * sharing

    units, slices = s.width / 8, s.strips * s.depth / 16 * p.dtype.size / 2
    decoding = DECODE_US * (p.is_quantised and p.dtype.is_half)
    mma_us = max(MMA_US, 2 * 16 * 8 * 32 / p.dtype.size * card.sm_count / card.flop_per_us)
    slice_us = math.hypot(decoding, units * mma_us, units * LOAD_US / s.tiles / 2)
    slice_us *= (round_up(warps, 4) + IDLE_WARPS) / warps
    products = steps * (per_sm * slices * slice_us + waves * STEP_US / s.teams)
    copies = per_sm * steps * s.stage_bytes(p) / SM_BYTES_PER_US
    ring = waves * ROUND_TRIP_US * steps / max(1, s.stages - s.teams)
    running = math.hypot(p.weight_bytes / card.bytes_per_us, products, copies, ring)

    ending = s.rows * s.width * (HANDED_US * (s.teams - 1) + STORED_US)
    between = (0 if s.stays else waves - 1) * WAVE_US + FINISH_US * (s.blocks_k > 1)
    return LAUNCH_US + per_sm * ending + between + running
