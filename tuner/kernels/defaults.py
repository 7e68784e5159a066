"""Each problem's default as steps, for any card. A library plan runs as their `OwnProduct`."""

from dataclasses import replace

from tuner.core.plans.gates import even_share
from tuner.core.plans.launch import arguments_of
from tuner.core.plans.plan import OwnProduct, Steps
from tuner.core.plans.sharing import EvenSharing, round_up
from tuner.core.problem import Problem
from tuner.kernels.experts import tiles
from tuner.kernels.finish import gate_launch
from tuner.kernels.linear import widened

_TO_WORKSPACE = arguments_of("a b workspace bias residual scale_a scale_b")


def default_plan(p: Problem, workspace_bytes: int) -> Steps:
    """Raises `PlanError` if the workspace is too small for quantised weights or for experts."""
    if p.experts:
        return tiles.default_plan(p, workspace_bytes)
    if p.is_quantised:
        return widened.default_plan(p, workspace_bytes)
    if not p.epilogue.is_gated:
        product = OwnProduct(problem=p, arguments=())
        return Steps(family="default", summary="the library's product", steps=(product,))
    tokens = even_share(p, workspace_bytes)
    product = OwnProduct(problem=replace(p.ungated, n=tokens), arguments=_TO_WORKSPACE)
    return Steps(
        family="default",
        summary="the library's product, and then the gate",
        steps=(product, gate_launch(p)),
        scratch_bytes=round_up(p.out_dtype.bytes_of(p.m * tokens), 256),
        sharing=EvenSharing(tokens),
    )
