"""Experts on tiles of bytes, which round their inputs at every token count."""

from dataclasses import replace

from tuner.core.plans.plan import Steps
from tuner.kernels.experts import rounded
from tuner.kernels.experts.products import Shapes
from tuner.kernels.family import Family, KernelRequest


def plan(request: KernelRequest, shapes: Shapes) -> Steps:
    return replace(rounded.plan(request, shapes), family=FAMILY.name)


FAMILY: Family[Shapes] = replace(
    rounded.FAMILY, name="ordered_rounded", applies=rounded.can_round, build=plan, is_invariant=True
)
