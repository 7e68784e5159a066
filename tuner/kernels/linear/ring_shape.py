"""A shape of `gemm/pipeline.cuh`, and what it takes of an SM."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tuner.core.dtypes import DType
from tuner.core.plans.sharing import round_up
from tuner.core.problem import Problem
from tuner.kernels import cards
from tuner.kernels.cards import SM_REGISTERS

LINE_BYTES = 128
COPIERS = 128
# More for a thread that decodes 4-bit weights. Where they are short, the copiers give up theirs.
DECODING_REGISTERS = 24
MAX_STAGES = 32
# Under overlap, the small kernels before and after need theirs at the same time: 1 KiB a block.
NEIGHBOURS_BYTES = 11 << 10
# By the weights' bits: a line or two of W, or for 4 bits also less, since x would fill the ring.
DEPTHS = {16: (64, 128), 8: (128, 256), 4: (64, 128, 256, 512)}
# Splitting k has no use where there are blocks enough for any card.
PLENTY_OF_BLOCKS = 600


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
    tiles: int = 0  # strips for each warp on mma.sync, or 0 for warpgroups on wgmma

    @property
    def groups(self) -> int:
        """How many products of 64 rows a block has."""
        return math.ceil(self.rows / 64)

    @property
    def strips(self) -> int:
        return math.ceil(self.rows / 16)

    @property
    def warps(self) -> int:
        """Counts those that multiply."""
        return self.teams * (self.strips // self.tiles if self.tiles else 4 * self.groups)

    @property
    def threads(self) -> int:
        return 32 * self.warps + COPIERS

    @property
    def cluster(self) -> int:
        return 1 if self.tiles else self.blocks_k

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
        words += f", warps of {16 * self.tiles} rows" if self.tiles else ""
        words += f", stays {self.stays}" if self.stays else ""
        return f"{words}, cluster {self.cluster}" if self.cluster > 1 else words

    @property
    def share(self) -> int:
        """The units of 8 tokens that a warp finishes."""
        return math.ceil(self.width / 8 / self.cluster)

    @property
    def handed_bytes(self) -> int:
        """The later teams' sums go to the first through the ring."""
        rows = 16 * self.strips if self.tiles else 64 * self.groups
        return 4 * rows * self.width * (self.teams - 1)

    def blocks(self, p: Problem) -> int:
        """Counts the jobs, each of which has a block unless blocks stay."""
        return math.ceil(p.m / self.rows) * math.ceil(p.n / self.width) * self.blocks_k

    def steps(self, p: Problem) -> int:
        return self.teams * math.ceil(p.k / (self.depth * self.blocks_k * self.teams))

    def registers(self, p: Problem) -> int:
        """An estimate for a thread: the sums, what is added to them, and addresses."""
        count = self.width // 2 + 4 * self.share * p.accumulate + 32
        if self.tiles:  # each strip has its weights in registers too, and any decoder
            held = 8 if not p.is_quantised else 20 if p.has_rounded_x else 32
            return self.tiles * (count - 32 + held) + 36
        if not p.quantization.scales_sums or p.dtype is DType.INT8:  # Integers are scaled once.
            return count
        in_flight = 2 if p.dtype.is_fp8 and self.depth == 256 and self.width <= 64 else 1
        return count + in_flight * self.width // 2 + 32 * p.dtype.is_half

    def has_registers(self, p: Problem) -> bool:
        # Registers are handed out to warps in fours.
        most = min(255, SM_REGISTERS // self.residents // round_up(self.threads, 128) // 8 * 8)
        if self.tiles or not p.quantization.scales_weights:
            return self.registers(p) <= most
        spare = (most - (72 if most > 128 else 56 if most > 96 else 32)) * COPIERS
        return self.registers(p) + DECODING_REGISTERS <= most + spare // (self.threads - COPIERS)

    def stage_bytes(self, p: Problem) -> int:
        lines = 16 * self.strips if p.transa == "T" else 64 * self.groups
        weights = round_up(p.a_dtype.bytes_of(self.depth * lines), 1024)
        return weights + p.dtype.bytes_of(self.depth * self.width)

    def scale_bytes(self, p: Problem) -> int:
        """Each block of k in the ring has its own scales, unless one set serves all of k."""
        if not p.quantization.scales_sums:
            return 0
        sets = self.stages * self.depth // LINE_BYTES if p.quantization.weight_grid.depth else 1
        return sets * 4 * (64 * self.groups + (self.width if p.has_rounded_x else 2))

    def shared_bytes(self, p: Problem) -> int:
        """After the ring come barriers, scales and a cluster's sums. A product may overrun them."""
        received = 512 * self.strips * self.share * self.cluster if self.cluster > 1 else 0
        rest = 1024 + round_up(self.scale_bytes(p) + received, 1024)
        if not (self.tiles or p.quantization.scales_weights):
            rest = max(rest, 2048 * (-self.strips % 4) - p.dtype.size * self.depth * self.width)
        return self.stages * self.stage_bytes(p) + rest

    def with_stages(self, p: Problem, architecture: int, overlap: bool) -> Iterator["RingShape"]:
        """Yields it with the stages that fill half an SM, and a whole one, if it is valid."""
        steps = self.steps(p)
        idle_k = steps * self.depth * self.blocks_k > 1.15 * p.k + DEPTHS[p.a_dtype.bits][0]
        if idle_k or not self.has_registers(p):
            return
        half = cards.shared_bytes(architecture, 2)
        rooms = half, cards.shared_bytes(architecture) - NEIGHBOURS_BYTES * overlap
        least = 3 if self.stays else min(max(3, 2 * self.teams), steps)
        # Blocks that stay fill their share of an SM, so that no SM gets more of them than another.
        for room in [rooms[2 - self.stays]] if self.stays else rooms:
            stages = min((room - self.shared_bytes(p)) // self.stage_bytes(p), MAX_STAGES)
            stages = stages if self.stays else min(stages, steps)
            while stages > 0 and self._replace(stages=stages).shared_bytes(p) > room:  # scales
                stages -= 1
            shape = self._replace(stages=stages - stages % self.teams)
            is_new = room == half or shape.shared_bytes(p) > half
            can_hand = shape.handed_bytes <= shape.stages * shape.stage_bytes(p)
            if shape.stages >= least and is_new and can_hand:
                yield shape


def rows_for(p: Problem, tiles: int = 1) -> list[int]:
    """Of the counts of rows that give as many blocks, returns the least. Warps share evenly."""
    step = 16 if p.transa == "N" and p.epilogue.is_gated else 8
    even = (x for x in range(256, 0, -step) if math.ceil(x / 16) % tiles == 0)
    return [*{math.ceil(p.m / x): x for x in even}.values()]


def widths_for(p: Problem, widths: Sequence[int]) -> list[int]:
    """Of the widths that give as many columns of blocks, returns the least."""
    return [*{math.ceil(p.n / x): x for x in reversed(widths) if x >= min(p.n, 16)}.values()]
