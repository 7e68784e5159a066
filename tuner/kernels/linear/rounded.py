"""Rounds x to FP8, and multiplies it in a pipeline.

The pipeline always overlaps the rounding, and fetches its weights meanwhile. That needs no promise
from the user: whatever came before has ended by the time that the rounding starts.
"""

from dataclasses import replace

from tuner.core.operands import Source
from tuner.core.plans.launch import Argument
from tuner.core.plans.plan import Steps
from tuner.core.problem import Problem
from tuner.kernels.family import Family, KernelRequest
from tuner.kernels.linear import pipeline
from tuner.kernels.linear.pipeline import RingShape
from tuner.kernels.prologues.fp8_inputs import INPUTS_HEADER, Staging, can_stage, in_fp8, stage


def applies(p: Problem, architecture: int) -> bool:
    fits = p.quantize_inputs and can_stage(p, architecture) and p.n >= pipeline.MIN_TOKENS
    return fits and pipeline.applies(in_fp8(p), architecture)


def variants(request: KernelRequest) -> list[RingShape]:
    fits = _staging(request).end <= request.conditions.workspace_bytes
    return pipeline.variants(_of_product(request)) if fits else []


def plan(request: KernelRequest, shape: RingShape) -> Steps:
    staging = _staging(request)
    (product,) = pipeline.plan(_of_product(request), shape, pitch=request.problem.n).launches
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
    conditions = replace(request.conditions, overlap=True)
    return replace(request, problem=in_fp8(request.problem), conditions=conditions)


FAMILY: Family[RingShape] = Family(
    name="rounded",
    headers=lambda p: (*pipeline.FAMILY.headers(p), INPUTS_HEADER),
    applies=applies,
    variants=variants,
    build=plan,
    distance=RingShape.distance,
)
