"""The kernel that leaves x in the workspace in the weights' type, for a product that follows it."""

import math
from dataclasses import replace
from typing import NamedTuple

from tuner.core.dtypes import DType
from tuner.core.plans.launch import Launch
from tuner.core.plans.plan import Plan, kernels_of
from tuner.core.plans.sharing import round_up
from tuner.core.problem import Problem
from tuner.kernels.cards import FIRST_ARCHITECTURE, FP8_ARCHITECTURE
from tuner.kernels.formats import PACK_BYTES, byte_tokens, format_headers, tokens_format
from tuner.kernels.source import specialise

INPUTS_HEADER = "gemm/byte_inputs.cuh"
MAX_THREADS, MAX_LAPS = 512, 8


class Staging(NamedTuple):
    """Any launch, what the product then takes, and the end of their part of the workspace."""

    steps: tuple[Launch, ...] = ()
    x: str = "b"
    x_scales: str = "scale_b"
    weight_scales: str = "scale_a"
    end: int = 0


def can_stage(p: Problem, architecture: int) -> bool:
    aligned = p.k % PACK_BYTES == p.dtype.bytes_of(p.ldb) % PACK_BYTES == 0
    return (
        (p.quantize_inputs or p.has_rounded_x)
        and architecture >= _first_architecture(p)
        and aligned
        and p.k <= PACK_BYTES * MAX_THREADS * MAX_LAPS
    )


def rated_type(problem: Problem, architecture: int) -> DType:
    """Returns the narrowest type that this problem may multiply. FP8 types share their rate."""
    if problem.is_quantised:
        return problem.a_dtype if can_stage(problem, architecture) else DType.BF16
    return problem.dtype.fp8_kin[0] if problem.dtype.is_fp8 else problem.dtype


def _first_architecture(p: Problem) -> int:
    return FP8_ARCHITECTURE if p.quantization.is_fp8 else FIRST_ARCHITECTURE


def _stem(p: Problem) -> str:
    return f"{p.quantization.rounded_type.lower()}_inputs"


def type_in_words(p: Problem) -> str:
    return "FP8" if p.quantization.is_fp8 else p.a_dtype


def tokens_at_once(p: Problem, workspace_bytes: int) -> int:
    """Returns how many tokens of a rounded x a workspace holds."""
    return max(0, workspace_bytes - 512) // (p.k + p.quantization.token_grid.bytes_of(1, p.k))


def rounds_x(p: Problem, plan: Plan) -> bool:
    return p.quantize_inputs and any(kernel.stem == _stem(p) for kernel in kernels_of(plan))


def in_bytes(p: Problem) -> Problem:
    """Returns the product that follows the rounding."""
    return replace(p, dtype=p.a_dtype, quantize_inputs=False, ldb=p.k)


def stage(
    p: Problem,
    *,
    overlap: bool,
    pitch: int = 0,
    multiple: int = 1,
    copies: bool = True,
    start: int = 0,
) -> Staging:
    """Builds the kernel that prepares x, for up to `p.n` tokens, from `start` on."""
    grids = p.quantization.weight_grid, p.quantization.token_grid
    rows, length = grids[0].shape(p.m, p.k)
    pads = length % multiple != 0
    to = f"workspace+{start}"
    scales_at = start + round_up(p.n * p.k, 256) * copies
    padded_at = round_up(scales_at + grids[1].bytes_of(p.n, p.k), 256)
    packs = p.k // PACK_BYTES
    threads = round_up(math.ceil(packs / math.ceil(packs / MAX_THREADS)), 32)
    summary = f"round x to {type_in_words(p)}" if p.quantize_inputs else "arrange x"
    launch = specialise(
        (*format_headers(p), INPUTS_HEADER),
        "ByteInputs",
        p,
        f"{summary}, overlapped" if overlap else summary,
        constants=(
            ("using", {"Given": tokens_format(p), "Tokens": byte_tokens(p, pitch)}),
            ("int", {"k": p.k, "threads": threads, "multiple": multiple}),
            ("int", {"padded_rows": rows * pads}),
            ("i64", {"ldb": p.ldb}),
            ("bool", {"copies": copies}),
        ),
        parameters={
            f"const u{8 * p.dtype.size}* x": "b",
            "const float* x_scales": "scale_b",
            "const float* w_scales": "scale_a",
            "u8* to": to,
            "float* scales": f"workspace+{scales_at}",
            "float* padded_w_scales": f"workspace+{padded_at}",
            "int tokens": "tokens",
        },
        blocks=multiple,
        grain=multiple,
        threads=threads,
        architecture=_first_architecture(p),
        stem=_stem(p),
        overlap=overlap,
    )
    return Staging(
        (launch,),
        x=to if copies else "b",
        x_scales=f"workspace+{scales_at}",
        weight_scales=f"workspace+{padded_at}" if pads else "scale_a",
        end=round_up(padded_at + 4 * rows * round_up(length, multiple) * pads, 256),
    )
