"""The shapes that `gemm/small_batch.cuh` can take for a problem, most promising first.

The models' constants are fitted to times on an H100: of 2,400 kernels on 32 problems, and for 4-bit
weights of 1,900 on 48.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from tuner.core.plans.plan import Steps
from tuner.core.plans.space import Card
from tuner.core.problem import Problem
from tuner.core.results.result import Effort
from tuner.kernels.cards import FIRST_ARCHITECTURE, HOPPER, SM_REGISTERS
from tuner.kernels.family import Family, KernelRequest, varied
from tuner.kernels.formats import PACK_BYTES, format_headers, is_decodable
from tuner.kernels.linear.product import linear_plan
from tuner.kernels.source import MAX_SIZE

MAX_TOKENS, MAX_QUICK_TOKENS = 64, 32

SM_WARPS, STATIC_SHARED_BYTES = 64, 48 << 10

SM_LOAD_BURST = 5.7  # one SM's load rate, over its share of DRAM's
LAUNCH_US, ROUND_TRIP_US, LOAD_US, PARTIAL_SUM_US = 1.4, 0.25, 0.022, 6.5e-5
# A cluster costs its exchange, and its blocks cannot be spread as freely over the SMs.
CLUSTER_US, CLUSTER_LOSS = 0.08, 0.05
# DRAM loses this share of its rate when a warp reads runs of 64 bytes, and less on longer ones.
SHORT_RUN_LOSS = 0.17
# A fold loses this much where it makes a lane load more than two packs of x in a step.
FOLDED_X_LOSS = 0.12


class _Decoding:
    """The model's constants for weights that are scaled as they are decoded."""

    launch_us, round_trip_us, partial_sum_us, cluster_us = 1.9, 0.1, 1.5e-4, 0.11
    short_run_loss = 0.08
    tile_us, tokens_us = 0.011, 0.021  # of an SM, for a warp's step of a tile, and of 8 tokens
    busy_warps = 5.4  # fewer leave an SM idle


class Shape(NamedTuple):
    """The template's choices, which it describes."""

    fold: int
    tiles: int
    warps_m: int
    warps_k: int
    blocks_k: int
    depth: int

    @property
    def warps(self) -> int:
        return self.warps_m * self.warps_k

    @property
    def rows(self) -> int:
        """How many rows of W a block has."""
        return self.warps_m * self.tiles * 8 // self.fold

    @property
    def words(self) -> str:
        words = f"{self.rows} rows, warps {self.warps_m}x{self.warps_k}"
        words += f", fold {self.fold}, depth {self.depth}"
        return f"{words}, cluster {self.blocks_k}" if self.blocks_k > 1 else words

    def stride(self, p: Problem) -> int:
        """How far one step takes a cluster along k."""
        return _quad_step(p) * self.fold * self.warps_k * self.blocks_k

    def steps(self, p: Problem) -> int:
        return math.ceil(p.k / self.stride(p))

    def blocks(self, p: Problem) -> int:
        return math.ceil(p.m / self.rows) * self.blocks_k

    def loads(self, p: Problem) -> int:
        """Counts the loads of 16 bytes that a thread makes in one step."""
        return self.tiles + math.ceil(p.n * self.fold / 8) * _x_packs(p)

    def registers(self, p: Problem) -> int:
        """An estimate for a thread: the ring of operands, the sums, and addresses."""
        ring = 4 * self.depth * self.loads(p)
        sums = 4 * self.tiles * math.ceil(p.n * self.fold / 16)
        if p.quantization.scales_weights:
            groups = self.depth * self.tiles * (1 + p.quantization.zero_points)
            groups += 2 * self.tiles * p.quantization.has_row_scale
            return ring + groups + 2 * self.tiles * math.ceil(p.n * self.fold / 8) + 32
        if p.quantization.weight_grid.depth:
            return ring + 2 * sums + (self.depth + 1) * self.tiles + 24
        return ring + sums + 2 * self.tiles * p.is_quantised + 24

    def shared_bytes(self, p: Problem) -> int:
        return 4 * p.n * (self.rows | 1) * (self.warps_k + (self.blocks_k > 1)) + 64

    def resident(self, p: Problem) -> int:
        """Counts the blocks that an SM holds at once."""
        by_registers = SM_REGISTERS // (self.registers(p) * 32 * self.warps)
        return max(1, min(32, SM_WARPS // self.warps, by_registers))

    def distance(self, other: "Shape") -> int:
        """Changes that keep a block's rows keep the balance over the SMs, so they count less."""
        changes = sum(mine != theirs for mine, theirs in zip(self, other, strict=True))
        return changes - (self.rows == other.rows)


def _quad_step(p: Problem) -> int:
    """The values of k that four lanes load, and that one MMA's column takes."""
    return 4 * PACK_BYTES * 8 // p.a_dtype.bits


def _x_packs(p: Problem) -> int:
    """Counts the packs of x that go with each pack of weights."""
    return p.dtype.bits // p.a_dtype.bits


def applies(p: Problem, architecture: int) -> bool:
    return (
        architecture >= FIRST_ARCHITECTURE
        and is_decodable(p)
        and p.transb == "N"
        and p.batch == 1
        and p.n <= MAX_TOKENS
        and max(p.m, p.k) <= MAX_SIZE
    )


def variants(request: KernelRequest) -> list[Shape]:
    if request.effort is Effort.QUICK and request.problem.n > MAX_QUICK_TOKENS:
        return []
    return ranked_shapes(request.problem, request.card, request.architecture)


def ranked_shapes(p: Problem, card: Card, architecture: int) -> list[Shape]:
    # A cluster is a way to fill the SMs, and has no use where they are filled twice over.
    shapes = valid_shapes(p, architecture)
    useful = (s for s in shapes if s.blocks_k == 1 or p.m <= 2 * card.sm_count * s.rows)
    costs = ((predict_us(p, card, s), s) for s in useful)
    return varied(costs, kin=lambda s: (s.fold, s.tiles, s.blocks_k))


def valid_shapes(p: Problem, architecture: int) -> Iterator[Shape]:
    out_in = p.transa == "T"
    # Folding multiplies the MMAs, and where W is [in, out] it shortens the runs that a warp reads.
    folds = [fold for fold in (1, 2, 4, 8) if fold == 1 or p.n * fold * _x_packs(p) <= 32]
    folds = folds[-3:] if p.quantization.scales_weights else folds[-2:] if out_in else folds[:2]
    tiles = (
        (2, 4, 6, 8) if p.quantization.scales_weights else range(1, 9) if out_in else (1, 2, 4, 8)
    )
    clusters = (1, 2, 4, 8) if architecture >= HOPPER else (1,)
    for choice in product(
        folds, tiles, (1, 2, 4, 8), (1, 2, 3, 4, 6, 7, 8, 12, 14, 16, 24), clusters
    ):
        shape = Shape(*choice, depth=1)
        steps = shape.steps(p)
        idle_k = steps * shape.stride(p) > 1.15 * p.k + _quad_step(p) * folds[0]
        parts_a_gate = p.epilogue.is_gated and shape.tiles * 8 // shape.fold % 2
        too_large = shape.warps > 32 or shape.shared_bytes(p) > STATIC_SHARED_BYTES
        if too_large or idle_k or parts_a_gate:
            continue
        # Registers are handed out to warps in fours.
        budget = min(240, SM_REGISTERS // (128 * math.ceil(shape.warps / 4)))
        deeper = (Shape(*choice, depth) for depth in (1, 2, 3, 4, 8) if depth <= steps)
        yield from (shape for shape in deeper if shape.registers(p) <= budget)


def predict_us(p: Problem, card: Card, s: Shape) -> float:
    """Adds up three limits that overlap only partly, and then the reduction."""
    if p.quantization.scales_weights:
        return _decoding_us(p, card, s)
    steps = s.steps(p)
    per_sm = math.ceil(s.blocks(p) / card.sm_count)
    waves = max(1, per_sm / s.resident(p))

    run_bytes = 64 * s.fold if p.transa == "T" else 16 * s.tiles // s.fold
    memory = p.weight_bytes / card.bytes_per_us * (1 + SHORT_RUN_LOSS * 64 / max(run_bytes, 16))
    # Blocks that share an SM share their activations too, unless they take other parts of k.
    x_rows = p.n * (per_sm if s.blocks_k > 1 else 1)
    column_bytes = per_sm * s.rows * p.a_dtype.size + x_rows * p.dtype.size
    sm_bytes = column_bytes * steps * s.stride(p) / s.blocks_k
    busiest_sm = sm_bytes * card.sm_count / (SM_LOAD_BURST * card.bytes_per_us)
    one_warp = math.ceil(steps / s.depth) * ROUND_TRIP_US + steps * s.loads(p) * LOAD_US

    if s.fold > 1 and s.loads(p) - s.tiles > 2:
        memory *= 1 + FOLDED_X_LOSS

    reduction = PARTIAL_SUM_US * p.n * s.rows * s.warps_k
    if s.blocks_k > 1:
        reduction += CLUSTER_US * (1 + math.log2(s.blocks_k))
        memory *= 1 + CLUSTER_LOSS
    return LAUNCH_US + math.hypot(memory, busiest_sm, waves * one_warp) + waves * reduction


def _decoding_us(p: Problem, card: Card, s: Shape) -> float:
    """Where weights are decoded, an SM's limit is its instructions and not its loads."""
    per_sm = math.ceil(s.blocks(p) / card.sms_for(s.blocks_k))
    waves, steps = math.ceil(per_sm / s.resident(p)), s.steps(p)
    memory = p.weight_bytes / card.bytes_per_us * (1 + _Decoding.short_run_loss / s.fold)
    work = steps * (s.tiles * _Decoding.tile_us + p.n * s.fold / 8 * _Decoding.tokens_us)
    one_warp = math.ceil(steps / s.depth) * _Decoding.round_trip_us + _Decoding.busy_warps * work
    reduction = _Decoding.partial_sum_us * p.n * s.rows * s.warps_k
    reduction += _Decoding.cluster_us * (1 + math.log2(s.blocks_k)) * (s.blocks_k > 1)
    limits = math.hypot(memory, per_sm * s.warps * work, waves * one_warp)
    return _Decoding.launch_us + limits + waves * reduction


def plan(request: KernelRequest, shape: Shape) -> Steps:
    p = request.problem
    summary = f"kernel, block {shape.rows}x{p.n}, warps {shape.warps_m}x{shape.warps_k}"
    return linear_plan(
        FAMILY,
        FAMILY.headers(p),
        request,
        "SmallBatch",
        f"{summary}, fold {shape.fold}, depth {shape.depth}",
        choices=shape._asdict(),
        blocks=shape.blocks(p),
        threads=32 * shape.warps,
        cluster=shape.blocks_k,
    )


FAMILY: Family[Shape] = Family(
    name="small_batch",
    headers=lambda p: (*format_headers(p), "gemm/small_batch.cuh"),
    applies=applies,
    variants=variants,
    build=plan,
    distance=Shape.distance,
    fades=True,
)
