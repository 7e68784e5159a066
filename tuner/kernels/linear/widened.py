"""Widens quantised weights into the workspace, piece by piece, for the library's 16-bit product.

With the library's own suggestions, this is a quantised layer's default.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from tuner.core.dtypes import DType
from tuner.core.errors import PlanError
from tuner.core.plans.launch import Launch, arguments_of
from tuner.core.plans.plan import LibraryCall, Step, Steps
from tuner.core.plans.sharing import (
    DEFAULT_SHARES,
    GRAIN,
    Sharing,
    default_share,
    round_up,
    share_size,
)
from tuner.core.problem import Problem
from tuner.core.weight_format import UNQUANTISED
from tuner.kernels.cards import FIRST_ARCHITECTURE
from tuner.kernels.family import Family, KernelRequest
from tuner.kernels.finish import FINISH_HEADER, finish_launch, staged
from tuner.kernels.formats import (
    PACK_BYTES,
    format_headers,
    scale_type,
    tokens_format,
)
from tuner.kernels.linear import small_batch
from tuner.kernels.source import DEVICE_TYPES, scratch_room, specialise

MAX_BLOCKS, THREADS = 1024, 256
# A piece starts where a row of scales does, and keeps y aligned.
PIECE_STEP = 128
MAX_PIECES = 512
# Each share of the tokens widens the weights again. That costs about as much as 300 tokens do.
STAGED_TOKENS, DIRECT_TOKENS = 2048, 65536
# Each piece reads x again, so a share has more staged tokens only beside so many outputs.
WIDE_PIECE = 1024
MAX_PIECE_BYTES = 1 << 30  # keeps the kernel's indices inside 32 bits


def default_plan(p: Problem, workspace_bytes: int) -> Steps:
    """The plan serves any count and strides. Raises `PlanError` if the workspace is too small."""
    return _default_plan(p.any_call, _default_tokens(p), workspace_bytes)


def tokens_at_once(p: Problem, workspace_bytes: int) -> int:
    """Returns the most in a share, or 0 if the default cannot run."""
    return _cut(p, DEFAULT_SHARES[-1], workspace_bytes)[0]


def _default_tokens(p: Problem) -> int:
    return max(default_share(p.n), STAGED_TOKENS if any(_staged_bytes(p)) else DIRECT_TOKENS)


@cache
def _default_plan(p: Problem, most_tokens: int, workspace_bytes: int) -> Steps:
    return replace(_plan(p, most_tokens, workspace_bytes), family="default")


def _staged_bytes(p: Problem) -> tuple[int, int]:
    """Returns those of a token's widened x, and of its product for one gated output."""
    x_bytes = 2 * round_up(p.k, PACK_BYTES) * p.dtype.is_fp8
    return x_bytes, 2 * p.out_dtype.size * p.epilogue.is_gated


def _cut(p: Problem, most_tokens: int, workspace_bytes: int) -> tuple[int, int]:
    """Returns the tokens of a share and the most outputs of a piece, or zeros if none fits."""
    output_bytes = p.m // p.outputs * 2 * round_up(p.k, PACK_BYTES)
    room = min(scratch_room(workspace_bytes), MAX_PIECE_BYTES)
    (x_bytes, product_bytes), tokens = _staged_bytes(p), round_up(most_tokens, GRAIN)

    def beside(outputs: int, most_bytes: int) -> int:
        outputs = min(p.outputs, outputs)
        spare = max(0, min(most_bytes, room - outputs * output_bytes))
        return spare // (x_bytes + outputs * product_bytes)

    if x_bytes or product_bytes:
        wide = max(WIDE_PIECE, round_up(math.ceil(p.outputs / MAX_PIECES), PIECE_STEP))
        fitting = min(beside(PIECE_STEP, room // 2), max(STAGED_TOKENS, beside(wide, room)))
        tokens = share_size(fitting, tokens)
    most = (room - tokens * x_bytes) // (output_bytes + tokens * product_bytes)
    most = most if most >= p.outputs else most - most % PIECE_STEP
    return (tokens, most) if tokens and p.outputs <= most * MAX_PIECES else (0, 0)


def _plan(p: Problem, most_tokens: int, workspace_bytes: int) -> Steps:
    """The workspace holds a piece of W, then any widened x, then any product that a gate awaits."""
    halves, pitch = p.m // p.outputs, round_up(p.k, PACK_BYTES)
    x_bytes, product_bytes = _staged_bytes(p)
    tokens, most = _cut(p, most_tokens, workspace_bytes)
    if not tokens:
        raise PlanError("the workspace is too small to widen these weights in")
    count = math.ceil(p.outputs / most)
    each = min(p.outputs, round_up(math.ceil(p.outputs / count), PIECE_STEP))

    x_at = round_up(halves * each * 2 * pitch, 256)
    product_at = round_up(x_at + tokens * x_bytes, 256)
    steps: list[Step] = [_widen_tokens(p, x_at)] if x_bytes else []
    for first in range(0, p.outputs, each):
        steps += _piece(p, tokens, first, min(each, p.outputs - first), x_at, product_at)
    return Steps(
        family=FAMILY.name,
        summary=f"weights widened in {count} {'pieces' if count > 1 else 'piece'}",
        steps=tuple(steps),
        scratch_bytes=round_up(product_at + tokens * each * product_bytes, 256),
        sharing=Sharing(tokens),
    )


def _piece(
    p: Problem, tokens: int, first: int, outputs: int, x_at: int, product_at: int
) -> Iterator[Step]:
    rows, pitch = outputs * (p.m // p.outputs), round_up(p.k, PACK_BYTES)
    yield _widen_weights(p, first, outputs)
    x, ldb = (f"workspace+{x_at}", pitch) if p.dtype.is_fp8 else ("b", p.ldb)
    product = replace(
        p,
        dtype=_wide_type(p),
        quantization=UNQUANTISED,
        quantize_inputs=False,
        m=rows,
        n=tokens,
        lda=pitch,
        ldb=ldb,
    )
    if p.epilogue.is_gated:
        arguments = f"workspace {x} workspace+{product_at} bias residual"
        yield LibraryCall(problem=staged(product), arguments=arguments_of(arguments))
        yield finish_launch(p, first, outputs, product_at)
    else:
        skipped = p.out_dtype.bytes_of(first)
        arguments = f"workspace {x} c+{skipped} bias+{skipped} residual+{skipped}"
        yield LibraryCall(problem=product, arguments=arguments_of(arguments))


def _widen_weights(p: Problem, first: int, outputs: int) -> Launch:
    format_, grid = p.quantization, p.quantization.weight_grid
    scales = grid.bytes_of(first, p.k, format_.scale_dtype(p.dtype))
    parameters = {
        "const u8* from": f"a+{p.a_dtype.bytes_of(first * p.lda)}",
        f"const {scale_type(p)}* scales": f"scale_a+{scales}",
    }
    if format_.scales_weights:
        parameters["const u8* zero_points"] = (
            f"zero_points+{grid.bytes_of(first, p.k, DType.UINT8)}"
        )
    sizes = {"rows": outputs, "up": p.outputs * p.epilogue.is_gated}
    return _widen(p, p.quantization.device_type, sizes, parameters | {"u16* to": "workspace"})


def _widen_tokens(p: Problem, x_at: int) -> Launch:
    parameters = {
        "const u8* from": "b",
        "const float* scales": "scale_b",
        "u16* to": f"workspace+{x_at}",
        "int tokens": "tokens",
        "int ld": "ldb",
    }
    return _widen(p, tokens_format(p), {"rows": 0, "up": 0}, parameters)


def _kernel(p: Problem) -> tuple[str, str, int]:
    """Returns the struct, its header, and how many numbers a thread takes at a time."""
    if p.quantization.scales_weights:
        return "WidenGroups", "gemm/widen_groups.cuh", 8
    return "Widen", "gemm/widen.cuh", 16


def _widen(p: Problem, format_: str, sizes: dict[str, int], parameters: dict[str, str]) -> Launch:
    struct, header, each = _kernel(p)
    shares = math.ceil(p.k / each) * (sizes["rows"] or THREADS)
    blocks = min(MAX_BLOCKS, math.ceil(shares / THREADS))
    return specialise(
        (*format_headers(p), header),
        struct,
        p.any_call,
        "widen into the workspace",
        constants=(
            ("using", {"Format": format_, "Wide": DEVICE_TYPES[_wide_type(p)]}),
            ("int", sizes | {"k": p.k, "blocks": blocks, "threads": THREADS}),
        ),
        parameters=parameters,
        blocks=blocks,
        threads=THREADS,
    )


def _wide_type(p: Problem) -> DType:
    return next((x for x in (p.dtype, p.out_dtype) if x.is_half), DType.BF16)


def _applies(p: Problem, architecture: int) -> bool:
    return p.is_quantised and architecture >= FIRST_ARCHITECTURE and p.n > small_batch.MAX_TOKENS


def _build(request: KernelRequest, _: None) -> Steps:
    return _plan(request.problem, request.problem.n, request.conditions.workspace_bytes)


FAMILY: Family[None] = Family(
    name="widened",
    headers=lambda p: (*format_headers(p), _kernel(p)[1], FINISH_HEADER),
    applies=_applies,
    variants=lambda _: [None],
    build=_build,
)
