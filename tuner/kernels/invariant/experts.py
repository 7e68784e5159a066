"""Experts on sorted tiles, with both products in pipelines that sum k from its start."""

from dataclasses import replace

from tuner.core.plans.plan import Steps
from tuner.core.problem import Problem
from tuner.kernels.experts import rounded, tiles
from tuner.kernels.experts.products import Shapes
from tuner.kernels.family import Family, KernelRequest


def applies(p: Problem, architecture: int) -> bool:
    return tiles.FAMILY.applies(p, architecture) and not rounded.can_round(p, architecture)


def plan(request: KernelRequest, shapes: Shapes) -> Steps:
    return replace(tiles.plan(request, shapes), family=FAMILY.name)


# The request's conditions keep the ranking to such shapes.
FAMILY: Family[Shapes] = replace(
    tiles.FAMILY, name="ordered_experts", applies=applies, build=plan, is_invariant=True
)
