"""The shapes that `gemm/pipeline.cuh` can take for a problem, most promising first.

The model's constants are fitted to times on an H100: of 1,700 kernels on 35 problems, and for 4-bit
weights of 1,200 on 56.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from tuner.core.plans.plan import Steps
from tuner.core.plans.sharing import round_up
from tuner.core.plans.space import Card
from tuner.core.problem import Problem
from tuner.kernels.family import Family, KernelRequest, varied
from tuner.kernels.formats import PACK_BYTES, format_headers, is_decodable
from tuner.kernels.linear.product import linear_plan
from tuner.kernels.source import HOPPER, MAX_SIZE

# With fewer tokens the small-batch kernel starts sooner, unless the start is hidden by overlap.
MIN_TOKENS, MAX_TOKENS = 9, 256
# 4-bit weights would have to be widened for the library, so a pipeline competes for much longer.
MAX_4_BIT_TOKENS = 4096
MULTIPLIER, MULTIPLIER_HEADER = "Warpgroups", "mma/warpgroups.cuh"

LINE_BYTES = 128
COPIERS, SM_REGISTERS, MAX_STAGES = 128, 65536, 32
# More for a thread that decodes 4-bit weights. Where they are short, the copiers give up theirs.
DECODING_REGISTERS = 40
# What a thread with two slabs has, once the copiers have given up theirs.
SLAB_REGISTERS = 232
# Shared memory for one block on an SM, and for each of two.
WHOLE_SM, HALF_SM = 227 << 10, 113 << 10
# Under overlap, the small kernels before and after need theirs at the same time: 1 KiB a block.
NEIGHBOURS_BYTES = 11 << 10
# A product of another width takes three instructions or more, each of which reads the weights.
WIDTHS = [width for width in range(8, MAX_TOKENS + 1, 8) if width.bit_count() <= 2]
# By the weights' bits: a line or two of W, or for 4 bits also less, since x would fill the ring.
DEPTHS = {16: (64, 128), 8: (128, 256), 4: (64, 128, 256, 512)}
MOST_CANDIDATES = 16

LAUNCH_US, WAVE_US, ROUND_TRIP_US, STEP_US, CYCLES_PER_US = 1.1, 0.6, 0.64, 0.025, 1570
SENT_SUM_US, STORED_SUM_US = 1.7e-4, 2.8e-5
DECODING_STEP_US, DECODE_CYCLES, EXPOSED_CYCLES = 0.11, 28, 19
# DRAM loses this much for each further block that reads the same weights, and on runs of 128 bytes.
REREAD_LOSS, SHORT_RUN_LOSS = 0.06, 0.05


class RingShape(NamedTuple):
    """The template's choices, which it describes."""

    rows: int
    width: int
    blocks_k: int
    depth: int
    stages: int
    slabs: int = 1

    @property
    def groups(self) -> int:
        """How many products of 64 rows a block has. Four warps take `slabs` of them."""
        return math.ceil(self.rows / 64)

    @property
    def threads(self) -> int:
        return 128 * self.groups // self.slabs + COPIERS

    @property
    def residents(self) -> int:
        """A lone group with two slabs is meant to share its SM with another block's."""
        return 2 if self.groups == self.slabs == 2 else 1

    @property
    def share(self) -> int:
        """The units of 8 tokens that a warp finishes."""
        return math.ceil(self.width / 8 / self.blocks_k)

    def blocks(self, p: Problem) -> int:
        return math.ceil(p.m / self.rows) * math.ceil(p.n / self.width) * self.blocks_k

    def steps(self, p: Problem) -> int:
        return math.ceil(p.k / (self.depth * self.blocks_k))

    def registers(self, p: Problem) -> int:
        """An estimate for a thread: the sums, what is added to them, and addresses."""
        unscaled = self.width // 2 + 32 * p.dtype.is_half if p.quantization.scales_sums else 0
        return self.slabs * self.width // 2 + unscaled + 4 * self.share * p.accumulate + 32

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

    def distance(self, other: "RingShape") -> int:
        return sum(mine != theirs for mine, theirs in zip(self[:4], other[:4], strict=True))


def applies(p: Problem, architecture: int) -> bool:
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
        and p.n <= (MAX_4_BIT_TOKENS if p.quantization.scales_weights else MAX_TOKENS)
        and max(p.m, p.k) <= MAX_SIZE
        and all(bound % PACK_BYTES == 0 for bound in bounds)
    )


def variants(request: KernelRequest) -> list[RingShape]:
    p, overlap = request.problem, request.overlap
    if p.n < MIN_TOKENS and not overlap:
        return []
    costs = ((predict_us(p, request.card, s), s) for s in valid_shapes(p, overlap))
    return varied(costs, kin=lambda s: (s.groups, s.width, s.blocks_k))[:MOST_CANDIDATES]


def valid_shapes(p: Problem, overlap: bool) -> Iterator[RingShape]:
    step = 16 if p.transa == "N" and p.epilogue.is_gated else 8
    # Of those that give as many blocks, the least.
    rows = {math.ceil(p.m / x): x for x in range(256, 0, -step)}.values()
    widths = {math.ceil(p.n / x): x for x in reversed(WIDTHS) if x >= min(p.n, 16)}.values()
    for choice in product(rows, widths, (1, 2, 4, 8), DEPTHS[p.a_dtype.bits]):
        yield from with_stages(p, RingShape(*choice, stages=0), overlap)


def with_stages(p: Problem, bare: RingShape, overlap: bool) -> Iterator[RingShape]:
    """Yields the shape with the stages that fill half an SM, and a whole one, if it is valid."""
    steps = bare.steps(p)
    idle_k = steps * bare.depth * bare.blocks_k > 1.15 * p.k + DEPTHS[p.a_dtype.bits][0]
    most = min(255, SM_REGISTERS // bare.threads // 8 * 8) if bare.slabs == 1 else SLAB_REGISTERS
    if idle_k or bare.registers(p) > most:
        return
    rooms = HALF_SM, WHOLE_SM - NEIGHBOURS_BYTES * overlap
    for room in rooms[:1] if bare.residents > 1 else rooms:
        stages = min((room - bare.shared_bytes(p)) // bare.stage_bytes(p), steps, MAX_STAGES)
        while stages > 0 and bare._replace(stages=stages).shared_bytes(p) > room:  # their scales
            stages -= 1
        shape = bare._replace(stages=stages)
        if stages >= min(3, steps) and (room == HALF_SM or shape.shared_bytes(p) > HALF_SM):
            yield shape


def predict_us(p: Problem, card: Card, s: RingShape) -> float:
    """Adds up three limits that overlap only partly, and then each block's ending."""
    decodes = p.quantization.scales_weights
    per_sm, steps = math.ceil(s.blocks(p) / card.sms_for(s.blocks_k)), s.steps(p)
    registers = s.registers(p) + DECODING_REGISTERS * decodes
    has_registers = s.residents > 1 or 2 * registers * s.threads <= SM_REGISTERS
    in_pairs = s.shared_bytes(p) <= HALF_SM and has_registers
    waves = math.ceil(per_sm / (1 + in_pairs))

    short_runs = p.a_dtype.bytes_of(s.depth) == LINE_BYTES
    loss = REREAD_LOSS * (math.ceil(p.n / s.width) - 1) + SHORT_RUN_LOSS * short_runs
    memory = p.weight_bytes / card.bytes_per_us * (1 + loss * (not decodes))
    # A product waits for its operands from shared memory, or else for the tensor cores.
    cycles = max(16 * s.width.bit_count() + s.width / 4, s.width / 2)
    if decodes:  # the fewer warpgroups an SM has, the less of their decoding is hidden
        at_once = s.groups * min(per_sm, 1 + in_pairs)
        cycles = math.hypot(DECODE_CYCLES, 0.39 * s.width) + EXPOSED_CYCLES / at_once
    cycles *= s.groups * s.depth / 16 * p.dtype.size / 2
    products = steps * (
        per_sm * cycles / CYCLES_PER_US + waves * (DECODING_STEP_US if decodes else STEP_US)
    )
    ring = waves * ROUND_TRIP_US * steps / max(1, s.stages - 1)

    sent = SENT_SUM_US * s.rows * s.width * (s.blocks_k > 1)
    stored = STORED_SUM_US * s.rows * min(s.width, p.n) / s.blocks_k
    ends = LAUNCH_US + per_sm * (sent + stored) + (waves - 1) * WAVE_US
    return ends + math.hypot(memory, products, ring)


def plan(request: KernelRequest, shape: RingShape, pitch: int = 0) -> Steps:
    p = request.problem
    summary = f"pipeline, block {shape.rows}x{shape.width}, {shape.stages} stages of {shape.depth}"
    return linear_plan(
        FAMILY,
        request,
        "Pipeline",
        summary,
        choices=choices_of(p, shape),
        pitch=pitch,
        blocks=shape.blocks(p),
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
    return shape._asdict() | {"residents": shape.residents, "shared_bytes": shape.shared_bytes(p)}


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
    distance=RingShape.distance,
)
