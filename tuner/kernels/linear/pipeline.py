"""The plans that `gemm/pipeline.cuh` gives a problem, most promising first.

Hopper multiplies by warpgroups, and every other card by warps.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tuner.core.dtypes import DType
from tuner.core.operands import Source
from tuner.core.plans.launch import Argument
from tuner.core.plans.plan import Steps
from tuner.core.plans.sharing import round_up
from tuner.core.plans.space import Card
from tuner.core.problem import Problem
from tuner.kernels.cards import FIRST_ARCHITECTURE, FP8_ARCHITECTURE, HOPPER
from tuner.kernels.family import Family, KernelRequest, varied
from tuner.kernels.finish import FINISH_HEADER, finish_launch, staged
from tuner.kernels.formats import PACK_BYTES, format_headers, is_decodable
from tuner.kernels.linear import warp_shapes, warpgroup_shapes
from tuner.kernels.linear.product import grid_of, linear_plan
from tuner.kernels.linear.ring_shape import RingShape
from tuner.kernels.source import MAX_SIZE

# With fewer tokens the small-batch kernel starts sooner, unless the start is hidden by overlap.
MIN_TOKENS, MAX_TOKENS = 9, 256
# Where the library could only multiply widened weights, a pipeline competes for much longer.
MAX_QUANTISED_TOKENS = 4096
MOST_CANDIDATES = 16
_MULTIPLIERS = {False: ("Warpgroups", "mma/warpgroups.cuh"), True: ("Warps", "mma/warps.cuh")}


def applies(p: Problem, architecture: int) -> bool:
    has_no_rival = p.quantization.scales_weights or (p.is_quantised and architecture != HOPPER)
    most = MAX_QUANTISED_TOKENS if has_no_rival else MAX_TOKENS
    return p.n <= most and can_copy(p, architecture)


def can_copy(p: Problem, architecture: int) -> bool:
    """Says whether W and x can go through a ring, and be multiplied as they come out."""
    # Rows start and end on a copy's bounds, and so does each half of a gate's [in, out] row.
    bounds = (
        *map(p.a_dtype.bytes_of, (p.lda, p.k, p.outputs if p.transa == "N" else 0)),
        p.dtype.bytes_of(p.ldb),
    )
    return (
        architecture >= _first_architecture(p)
        and is_decodable(p)
        and p.transb == "N"
        and p.batch == 1
        and max(p.m, p.k) <= MAX_SIZE
        and all(bound % PACK_BYTES == 0 for bound in bounds)
    )


def _first_architecture(p: Problem) -> int:
    return FP8_ARCHITECTURE if p.dtype.is_fp8 else FIRST_ARCHITECTURE


def can_stay(p: Problem) -> bool:
    """Scales that hold for all of k have one place in the ring, which the next job would take."""
    return not p.quantization.scales_sums or bool(p.quantization.weight_grid.depth)


def variants(request: KernelRequest) -> list[RingShape]:
    p, architecture = request.problem, request.architecture
    room = request.conditions.workspace_bytes
    if p.n < MIN_TOKENS and not request.overlap:
        return []
    shapes = (
        s for s in valid_shapes(p, request.overlap, architecture) if parts_bytes(p, s) <= room
    )
    costs = ((predict_us(p, request.card, architecture, s), s) for s in shapes)
    ranked = varied(costs, kin=lambda s: (s.groups, s.width, s.blocks_k, s.teams, s.tiles))
    return ranked[:MOST_CANDIDATES]


def valid_shapes(p: Problem, overlap: bool, architecture: int = HOPPER) -> Iterator[RingShape]:
    for bare in (warpgroup_shapes if architecture == HOPPER else warp_shapes).layouts(p):
        yield from bare.with_stages(p, architecture, overlap)


def predict_us(p: Problem, card: Card, architecture: int, s: RingShape) -> float:
    if s.tiles:
        return warp_shapes.predict_us(p, card, architecture, s)
    return warpgroup_shapes.predict_us(p, card, s)


def parts_bytes(p: Problem, s: RingShape) -> int:
    """Blocks that split k and are no cluster leave their sums in the workspace."""
    return round_up(4 * s.blocks_k * p.m * p.n, 256) if s.cluster < s.blocks_k else 0


def plan(request: KernelRequest, shape: RingShape, pitch: int = 0) -> Steps:
    p = request.problem
    if not (scratch_bytes := parts_bytes(p, shape)):
        return _product(request, shape, pitch)
    sums = replace(staged(p), out_dtype=DType.FP32)
    (product,) = _product(replace(request, problem=sums), shape, pitch).launches
    arguments = (
        Argument(Source.WORKSPACE) if x.source is Source.C else x for x in product.arguments
    )
    finish = finish_launch(p, 0, p.outputs, parts=shape.blocks_k)
    return Steps(
        family=FAMILY.name,
        summary=product.kernel.summary,
        steps=(replace(product, arguments=tuple(arguments)), finish),
        scratch_bytes=scratch_bytes,
    )


def _product(request: KernelRequest, shape: RingShape, pitch: int) -> Steps:
    p, jobs = request.problem, shape.blocks(request.problem)
    words = [f"pipeline, block {shape.rows}x{shape.width}, {shape.stages} stages of {shape.depth}"]
    if shape.tiles:
        words.append(f"warps of {16 * shape.tiles} rows")
    if shape.teams > 1:
        words.append(f"{shape.teams} teams")
    if shape.cluster < shape.blocks_k:
        words.append(f"k in {shape.blocks_k} parts")
    return linear_plan(
        FAMILY,
        headers_of(p, shape),
        request,
        "Pipeline",
        ", ".join(words),
        choices=choices_of(p, shape) | {"jobs": jobs, "blocks": jobs},
        pitch=pitch,
        cluster=shape.cluster,
        **grid_of(request, jobs, shape.width),
        **launch_of(p, shape),
    )


def _decoder(p: Problem) -> tuple[str, str]:
    """Returns the struct that brings the weights to the multiplier, and its header."""
    if p.quantization.scales_weights:
        return "GroupedOutIn", "gemm/grouped_weights.cuh"
    if p.quantization.scales_sums:
        return "ScaledOutIn", "gemm/scaled_weights.cuh"
    return "OutIn" if p.transa == "T" else "InOut", "gemm/dense_weights.cuh"


def headers_of(p: Problem, shape: RingShape) -> tuple[str, ...]:
    multiplier = _MULTIPLIERS[bool(shape.tiles)][1]
    return *format_headers(p), _decoder(p)[1], multiplier, "gemm/pipeline.cuh"


def _every_header(p: Problem) -> tuple[str, ...]:
    multipliers = (header for _, header in _MULTIPLIERS.values())
    return *format_headers(p), _decoder(p)[1], *multipliers, "gemm/pipeline.cuh", FINISH_HEADER


def choices_of(p: Problem, shape: RingShape) -> dict[str, int]:
    choices = {key: value for key, value in shape._asdict().items() if key != "stays"}
    choices["tiles"] = shape.tiles or 1
    return choices | {"residents": shape.residents, "shared_bytes": shape.shared_bytes(p)}


def launch_of(p: Problem, shape: RingShape) -> dict[str, Any]:
    """Returns the keywords for `specialise`."""
    return {
        "slots": [_decoder(p)[0], _MULTIPLIERS[bool(shape.tiles)][0]],
        "threads": shape.threads,
        "residents": shape.residents,
        "shared_bytes": shape.shared_bytes(p),
        "architecture": _first_architecture(p) if shape.tiles else HOPPER,
        "specific": not shape.tiles,
    }


FAMILY: Family[RingShape] = Family(
    name="pipeline", headers=_every_header, applies=applies, variants=variants, build=plan
)
