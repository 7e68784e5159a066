"""A shape of `gemm/pipeline.cuh`: what it takes of an SM, and how long it is likely to run.

The model for 16-bit weights is fitted to 1,700 kernels on 35 problems, on an H100. Those for
quantised weights come from a fit to 1,000 on 56, on an H200, with three constants then set by
judgement. FP8 weights that are widened borrow the constants of 4-bit ones.
"""

import math
from typing import NamedTuple

from tuner.core.plans.sharing import round_up
from tuner.core.plans.space import Card
from tuner.core.problem import Problem
from tuner.kernels.linear.small_batch import SM_REGISTERS

LINE_BYTES = 128
COPIERS = 128
# Shared memory for one block on an SM, and for each of two.
WHOLE_SM, HALF_SM = 227 << 10, 113 << 10
# More for a thread that decodes 4-bit weights. Where they are short, the copiers give up theirs.
DECODING_REGISTERS = 24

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


class RingShape(NamedTuple):
    """The template's choices, which it describes."""

    rows: int
    width: int
    blocks_k: int
    depth: int
    stages: int
    stays: int = 0  # blocks on each SM that take job after job, or 0 if each job has its own
    narrowing: int = 0
    teams: int = 1

    @property
    def groups(self) -> int:
        """How many products of 64 rows a block has."""
        return math.ceil(self.rows / 64)

    @property
    def threads(self) -> int:
        return 128 * self.groups * self.teams + COPIERS

    @property
    def residents(self) -> int:
        """How many blocks on an SM the compiler must leave registers for."""
        return max(1, self.stays)

    @property
    def instructions(self) -> int:
        """One has 128 tokens, or 96, or up to 64."""
        return math.ceil(self.width / 128) + (self.width % 128 > 64 and self.width % 128 != 96)

    @property
    def words(self) -> str:
        words = f"pipeline, {self.rows} rows, {self.stages} stages of {self.depth}"
        words += f", stays {self.stays}" if self.stays else ""
        return f"{words}, cluster {self.blocks_k}" if self.blocks_k > 1 else words

    @property
    def share(self) -> int:
        """The units of 8 tokens that a warp finishes."""
        return math.ceil(self.width / 8 / self.blocks_k)

    @property
    def handed_bytes(self) -> int:
        """The later teams' sums go to the first through the ring."""
        return 4 * 64 * self.groups * self.width * (self.teams - 1)

    def blocks(self, p: Problem) -> int:
        """Counts the jobs, each of which has a block unless blocks stay."""
        return math.ceil(p.m / self.rows) * math.ceil(p.n / self.width) * self.blocks_k

    def steps(self, p: Problem) -> int:
        return self.teams * math.ceil(p.k / (self.depth * self.blocks_k * self.teams))

    def registers(self, p: Problem) -> int:
        """An estimate for a thread: the sums, what is added to them, and addresses."""
        count = self.width // 2 + 4 * self.share * p.accumulate + 32
        if not p.quantization.scales_sums:
            return count
        in_flight = 2 if p.dtype.is_fp8 and self.depth == 256 and self.width <= 64 else 1
        return count + in_flight * self.width // 2 + 32 * p.dtype.is_half

    def has_registers(self, p: Problem) -> bool:
        most = min(255, SM_REGISTERS // self.residents // self.threads // 8 * 8)
        if not p.quantization.scales_weights:
            return self.registers(p) <= most
        spare = (most - (72 if most > 128 else 56 if most > 96 else 32)) * COPIERS
        return self.registers(p) + DECODING_REGISTERS <= most + spare // (self.threads - COPIERS)

    def stage_bytes(self, p: Problem) -> int:
        lines = 16 * math.ceil(self.rows / 16) if p.transa == "T" else 64 * self.groups
        weights = round_up(p.a_dtype.bytes_of(self.depth * lines), 1024)
        return weights + p.dtype.bytes_of(self.depth * self.width)

    def scale_bytes(self, p: Problem) -> int:
        """Each block of k in the ring has its own scales, unless one set serves all of k."""
        if not p.quantization.scales_sums:
            return 0
        sets = self.stages * self.depth // LINE_BYTES if p.quantization.weight_grid.depth else 1
        return sets * 4 * (64 * self.groups + (self.width if p.dtype.is_fp8 else 2))

    def shared_bytes(self, p: Problem) -> int:
        """After the ring come barriers, scales and a cluster's sums. A product may overrun them."""
        warps = math.ceil(self.rows / 16)
        received = 512 * warps * self.share * self.blocks_k * (self.blocks_k > 1)
        overrun = 2048 * (-warps % 4) - p.dtype.size * self.depth * self.width
        overrun *= not p.quantization.scales_weights
        return self.stages * self.stage_bytes(p) + max(
            1024 + math.ceil((self.scale_bytes(p) + received) / 1024) * 1024, overrun
        )


def predict_us(p: Problem, card: Card, s: RingShape) -> float:
    """Adds up four limits that overlap only partly, and then each block's ending."""
    fit = _FP8 if p.dtype.is_fp8 else _DECODED if p.is_quantised else _PLAIN
    per_sm, steps = math.ceil(s.blocks(p) / card.sms_for(s.blocks_k)), s.steps(p)
    registers = s.registers(p) + (DECODING_REGISTERS + 16) * p.quantization.scales_weights
    fit_two = s.shared_bytes(p) <= HALF_SM and 2 * registers * s.threads <= SM_REGISTERS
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
