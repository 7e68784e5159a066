"""Rounds x to FP8, and multiplies it in a pipeline.

The pipeline always overlaps the rounding, and fetches its weights meanwhile. That needs no promise
from the user: whatever came before has ended by the time that the rounding starts.
"""

from dataclasses import replace

from tuner.core.launch import Argument, Source
from tuner.core.plan import Steps
from tuner.core.problem import Problem
from tuner.kernels import pipeline
from tuner.kernels.family import Brief, Family
from tuner.kernels.fp8_inputs import INPUTS_HEADER, Staging, can_stage, in_fp8, stage
from tuner.kernels.pipeline import RingShape


def applies(p: Problem, architecture: int) -> bool:
    fits = p.quantize_inputs and can_stage(p, architecture) and p.n >= pipeline.MIN_TOKENS
    return fits and pipeline.applies(in_fp8(p), architecture)


def variants(brief: Brief) -> list[RingShape]:
    fits = _staging(brief).end <= brief.conditions.workspace_bytes
    return pipeline.variants(_of_product(brief)) if fits else []


def plan(brief: Brief, shape: RingShape) -> Steps:
    staging = _staging(brief)
    (product,) = pipeline.plan(_of_product(brief), shape, pitch=brief.problem.n).launches
    moved = {Source.B: staging.x, Source.SCALE_B: staging.x_scales}
    arguments = (Argument.parse(moved.get(x.source, str(x))) for x in product.arguments)
    return Steps(
        family=FAMILY.name,
        summary=f"x rounded, then {product.kernel.summary}",
        steps=(*staging.steps, replace(product, arguments=tuple(arguments))),
        scratch_bytes=staging.end,
    )


def _staging(brief: Brief) -> Staging:
    return stage(brief.problem, overlap=brief.overlap, pitch=brief.problem.n)


def _of_product(brief: Brief) -> Brief:
    conditions = replace(brief.conditions, overlap=True)
    return replace(brief, problem=in_fp8(brief.problem), conditions=conditions)


FAMILY: Family[RingShape] = Family(
    name="rounded",
    headers=lambda p: (*pipeline.FAMILY.headers(p), INPUTS_HEADER),
    applies=applies,
    variants=variants,
    build=plan,
    distance=RingShape.distance,
)
