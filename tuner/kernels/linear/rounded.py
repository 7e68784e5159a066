"""Rounds x to the weights' type, and multiplies it in a pipeline or in tiles of bytes.

From sm_90 on, the product overlaps the rounding, and fetches its weights meanwhile. That needs no
promise from the user: whatever came before has ended by the time that the rounding starts.
"""

from dataclasses import replace
from typing import Any

from tuner.core.operands import Source
from tuner.core.plans.launch import Argument
from tuner.core.plans.plan import Steps
from tuner.core.plans.sharing import share_size
from tuner.core.plans.space import Card
from tuner.core.problem import Problem
from tuner.core.target import Conditions
from tuner.kernels.family import Family, KernelRequest, in_turns
from tuner.kernels.linear import byte_tiles, pipeline
from tuner.kernels.linear.byte_tiles import TileShape
from tuner.kernels.linear.ring_shape import RingShape
from tuner.kernels.prologues.byte_inputs import (
    INPUTS_HEADER,
    Staging,
    can_stage,
    in_bytes,
    stage,
    tokens_at_once,
)

AnyShape = RingShape | TileShape
_KERNELS: tuple[Family[Any], ...] = byte_tiles.FAMILY, pipeline.FAMILY


def applies(p: Problem, architecture: int) -> bool:
    fits = p.quantize_inputs and can_stage(p, architecture) and p.n >= pipeline.MIN_TOKENS
    return fits and any(x.applies(in_bytes(p), architecture) for x in _KERNELS)


def most_in_a_band(p: Problem, workspace_bytes: int, last: int) -> int:
    """Returns how many tokens a band rounds at once, up to its `last` count."""
    # This is the least that a config has by default, so all configs pick the same kernels.
    room = min(workspace_bytes, Conditions.workspace_bytes)
    return share_size(tokens_at_once(p, room), last)


def predict_us(p: Problem, card: Card, architecture: int, shape: AnyShape) -> float:
    """Returns the time of the product alone."""
    if isinstance(shape, TileShape):
        return byte_tiles.predict_us(p, card, shape)
    return pipeline.predict_us(p, card, architecture, shape)


def variants(request: KernelRequest) -> list[AnyShape]:
    """The two kernels take turns."""
    if _staging(request).end > request.conditions.workspace_bytes:
        return []
    own = _of_product(request)
    return in_turns(x.variants(own) for x in _KERNELS if x.applies(own.problem, own.architecture))


def plan(request: KernelRequest, shape: AnyShape) -> Steps:
    staging, own, pitch = _staging(request), _of_product(request), request.problem.n
    if isinstance(shape, TileShape):
        (product,) = byte_tiles.plan(own, shape, pitch).launches
    else:
        (product,) = pipeline.plan(own, shape, pitch).launches
    moved = {Source.B: staging.x, Source.SCALE_B: staging.x_scales}
    arguments = (Argument.parse(moved.get(x.source, str(x))) for x in product.arguments)
    return Steps(
        family=FAMILY.name,
        summary=f"x rounded, then {product.kernel.summary}",
        steps=(*staging.steps, replace(product, arguments=tuple(arguments))),
        scratch_bytes=staging.end,
    )


def _staging(request: KernelRequest) -> Staging:
    return stage(request.problem, overlap=request.overlap, pitch=request.problem.n)


def _of_product(request: KernelRequest) -> KernelRequest:
    """The workspace is taken, so the product has none."""
    conditions = replace(request.conditions, overlap=True, workspace_bytes=0)
    return replace(request, problem=in_bytes(request.problem), conditions=conditions)


FAMILY: Family[AnyShape] = Family(
    name="rounded",
    headers=lambda p: (*pipeline.FAMILY.headers(p), *byte_tiles.FAMILY.headers(p), INPUTS_HEADER),
    applies=applies,
    needs="8-bit tensor cores: int8's from sm_80 on, and FP8's from sm_89",
    variants=variants,
    build=plan,
)
