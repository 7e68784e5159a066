"""Rounds x to FP8, and leaves the product to cuBLASLt's scale modes, which came in 12.9.

A plan is direct if the library writes y. It is staged if the product goes through the workspace, as
it must for a gate, for an epilogue that the library refuses, and for padded tokens.
"""

from dataclasses import replace
from typing import NamedTuple

from tuner.core.epilogue import Epilogue
from tuner.core.plans.launch import arguments_of
from tuner.core.plans.plan import LibraryCall, Step, Steps
from tuner.core.plans.sharing import Sharing, round_up, share_size
from tuner.core.problem import MAX_SIZE, Problem
from tuner.kernels.cards import HOPPER
from tuner.kernels.family import Family, KernelRequest
from tuner.kernels.finish import FINISH_HEADER, finish_launch, staged
from tuner.kernels.formats import format_headers
from tuner.kernels.prologues.byte_inputs import INPUTS_HEADER, Staging, can_stage, in_bytes, stage
from tuner.kernels.source import scratch_room


class _Path(NamedTuple):
    steps: tuple[Step, ...]
    tokens: int
    scratch_bytes: int


def applies(p: Problem, architecture: int) -> bool:
    return p.quantization.is_fp8 and architecture == HOPPER and can_stage(p, architecture)


def variants(request: KernelRequest) -> list[bool]:
    """A variant is True if its plan is direct."""
    p = request.problem
    if not _share(request, direct=False):
        return []
    all_padded = not request.ragged and p.n % _multiple(p) and p.n <= _share(request, direct=False)
    if p.epilogue.is_gated or all_padded:
        return [False]
    return [True] if _is_plain(p) else [True, False]


def tokens_at_once(p: Problem, workspace_bytes: int) -> int:
    """Returns the most that each variant takes in a share, or 0 if there is none on any card."""
    if not applies(p, HOPPER):
        return 0
    return share_size(_room(p, workspace_bytes, direct=_is_plain(p)), MAX_SIZE)


def plan(request: KernelRequest, direct: bool) -> Steps:
    p, body = request.problem, _path(request, direct)
    multiple, tail = _multiple(p), _Path((), 0, 0)
    if direct and multiple > 1:
        if request.ragged or p.n % multiple:
            tail = _path(request, direct=False)
        else:  # no padded token may reach y, so the library itself is to refuse other counts
            multiple = 1
    product = "FP8 product" if direct else "staged FP8 product"
    return Steps(
        family=FAMILY.name,
        summary=f"x rounded, then {product}" if p.quantize_inputs else product,
        steps=body.steps + tail.steps,
        scratch_bytes=max(body.scratch_bytes, tail.scratch_bytes),
        sharing=Sharing(body.tokens, multiple, tail.tokens, len(tail.steps)),
    )


def _is_plain(p: Problem) -> bool:
    return p.epilogue is Epilogue.NONE and p.ldc == p.m and not p.accumulate


def _multiple(p: Problem) -> int:
    return p.quantization.token_multiple


def _copies(p: Problem, direct: bool) -> bool:
    """An x in FP8 stays where it is, unless it must be padded."""
    return p.quantize_inputs or (_multiple(p) > 1 and not direct)


def _share(request: KernelRequest, direct: bool) -> int:
    p = request.problem
    return share_size(_room(p, request.conditions.workspace_bytes, direct), p.n)


def _room(p: Problem, workspace_bytes: int, direct: bool) -> int:
    each = (p.k if _copies(p, direct) else 0) + p.quantization.token_grid.bytes_of(1, p.k)
    each += 0 if direct else staged(p).out_dtype.bytes_of(p.m)
    room = scratch_room(workspace_bytes)
    if _multiple(p) > 1:  # the weights' scales are padded too
        room -= 4 * p.a_scale_bytes
    return max(0, room) // each


def _path(request: KernelRequest, direct: bool) -> _Path:
    p = replace(request.problem, n=_share(request, direct))
    copies, multiple, staging = _copies(p, direct), _multiple(p), Staging()
    if copies or multiple > 1:
        staging = stage(p, overlap=request.overlap, multiple=multiple, copies=copies)
    product, y, end = in_bytes(p) if copies else p, "c", staging.end
    after: tuple[Step, ...] = ()
    if not direct:
        product, y, after = (
            staged(product),
            f"workspace+{end}",
            (finish_launch(p, 0, p.outputs, end),),
        )
        end = round_up(end + product.out_dtype.bytes_of(p.m * p.n), 256)
    arguments = f"a {staging.x} {y} bias residual {staging.weight_scales} {staging.x_scales}"
    call = LibraryCall(problem=product, arguments=arguments_of(arguments))
    return _Path((*staging.steps, call, *after), p.n, end)


FAMILY: Family[bool] = Family(
    name="scale_modes",
    headers=lambda p: (*format_headers(p), INPUTS_HEADER, FINISH_HEADER),
    applies=applies,
    needs="cuBLASLt's scale modes, which only sm_90 has",
    variants=variants,
    build=plan,
    baseline="cuBLASLt's own choice, after any rounding of x",
)
