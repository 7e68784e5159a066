"""Experts on sorted tiles, with both products in pipelines that sum k from its start."""

from dataclasses import replace

from tuner.core.plans.plan import Steps
from tuner.kernels.experts import tiles
from tuner.kernels.experts.products import Shapes
from tuner.kernels.family import Family, KernelRequest


def plan(request: KernelRequest, shapes: Shapes) -> Steps:
    return replace(tiles.plan(request, shapes), family=FAMILY.name)


# The request's conditions keep the ranking to such shapes.
FAMILY: Family[Shapes] = replace(
    tiles.FAMILY, name="ordered_experts", build=plan, is_invariant=True
)
