"""The shapes that a pipeline can take on Hopper's wgmma, and how long each is likely to run.

The model for 16-bit weights is fitted to 1,700 kernels on 35 problems, on an H100. Those for
quantised weights come from a fit to 1,000 on 56, on an H200, with three constants then set by
judgement. FP8 weights that are widened borrow the constants of 4-bit ones.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from tuner.core.plans.space import Card
from tuner.core.problem import Problem
from tuner.kernels.cards import HOPPER, SM_REGISTERS, shared_bytes
from tuner.kernels.linear.ring_shape import (
    DECODING_REGISTERS,
    DEPTHS,
    LINE_BYTES,
    PLENTY_OF_BLOCKS,
    RingShape,
    rows_for,
    widths_for,
)

WIDTHS = range(8, 257, 8)

CYCLES_PER_US = 1570
# DRAM loses this much for each further block that reads the same weights, and on runs of 128 bytes.
REREAD_LOSS, SHORT_RUN_LOSS = 0.06, 0.05
# Blocks that stay lose this much, since some get more work than others.
STAYING_LOSS = 0.03


class _Fit(NamedTuple):
    """The model's constants for one kind of weights."""

    launch_us: float
    wave_us: float
    step_us: float
    round_trip_us: float
    # For each sum that is stored, sent to another block, or handed to another team.
    stored_us: float
    sent_us: float
    handed_us: float = 0
    cluster_us: float = 0
    sm_bytes_per_us: float = math.inf


_PLAIN = _Fit(1.1, 0.6, 0.025, 0.64, 2.8e-5, 1.7e-4)
_DECODED = _Fit(1.8, 1.25, 0.11, 0.1, 2.4e-5, 1.5e-4, 7.3e-5, 0.56, 120e3)
_FP8 = _Fit(3.2, 0.3, 0.125, 0.29, 0, 0, 1e-5, 0.29, 138e3)


def layouts(p: Problem) -> Iterator[RingShape]:
    """Yields each with no stages yet."""
    # Products of 16-bit weights run while their warps wait, and so need no more of those.
    clusters, teams = ((1, 2, 3, 4, 6, 8), (1, 2, 3, 4)) if p.is_quantised else ((1, 2, 4, 8), (1,))
    for rows, width, cluster in product(rows_for(p), widths_for(p, WIDTHS), clusters):
        unsplit = math.ceil(p.m / rows) * math.ceil(p.n / width) > PLENTY_OF_BLOCKS
        for depth, count in product(DEPTHS[p.a_dtype.bits], teams):
            bare = RingShape(rows, width, cluster, depth, stages=0, teams=count)
            if bare.groups * count <= 4 and not (unsplit and cluster * count > 1):
                yield bare


def predict_us(p: Problem, card: Card, s: RingShape) -> float:
    """Adds up four limits that overlap only partly, and then each block's ending."""
    fit = _FP8 if p.has_rounded_x else _DECODED if p.is_quantised else _PLAIN
    per_sm, steps = math.ceil(s.blocks(p) / card.sms_for(s.blocks_k)), s.steps(p)
    registers = s.registers(p) + (DECODING_REGISTERS + 16) * p.quantization.scales_weights
    fit_two = s.shared_bytes(p) <= shared_bytes(HOPPER, 2)
    fit_two = fit_two and 2 * registers * s.threads <= SM_REGISTERS
    sharing = s.stays or 1 + fit_two
    waves = math.ceil(per_sm / sharing)

    memory = p.weight_bytes / card.bytes_per_us
    if fit is _PLAIN:
        short_runs = p.a_dtype.bytes_of(s.depth) == LINE_BYTES
        memory *= 1 + REREAD_LOSS * (math.ceil(p.n / s.width) - 1) + SHORT_RUN_LOSS * short_runs
        # A product waits for its operands from shared memory, or else for the tensor cores.
        cycles = max(16 * s.instructions + s.width / 4, s.width / 2)
    elif fit is _FP8:
        cycles = math.hypot(17, 0.75 * s.width)
    else:  # the fewer warpgroups an SM has, the less of their decoding is hidden
        at_once = s.groups * s.teams * min(per_sm, sharing)
        cycles = math.hypot(19.4, 0.415 * s.width) + 4 / at_once
    cycles *= s.groups * s.depth / 16 * p.dtype.size / 2
    products = steps * (per_sm * cycles / CYCLES_PER_US + waves * fit.step_us / s.teams)
    copies = per_sm * steps * s.stage_bytes(p) / fit.sm_bytes_per_us
    ring = waves * fit.round_trip_us * steps / max(1, s.stages - s.teams)
    running = math.hypot(memory, products, copies, ring)

    passed = fit.sent_us * (s.blocks_k > 1) + fit.handed_us * (s.teams - 1)
    ending = s.rows * (passed * s.width + fit.stored_us * min(s.width, p.n) / s.blocks_k)
    between = STAYING_LOSS * running if s.stays else (waves - 1) * fit.wave_us
    return fit.launch_us + fit.cluster_us * (s.blocks_k > 1) + per_sm * ending + between + running
