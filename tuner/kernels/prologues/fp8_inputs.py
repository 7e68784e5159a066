"""The kernel that leaves x in the workspace in FP8, for a product that follows it."""

import math
from dataclasses import replace
from typing import NamedTuple

from tuner.core.plans.launch import Launch
from tuner.core.plans.plan import Plan, kernels_of
from tuner.core.plans.sharing import round_up
from tuner.core.problem import Problem
from tuner.kernels.cards import FP8_ARCHITECTURE
from tuner.kernels.formats import PACK_BYTES, fp8_tokens, tokens_format
from tuner.kernels.source import specialise

INPUTS_HEADER = "gemm/fp8_inputs.cuh"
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
        (p.quantize_inputs or (p.is_quantised and p.dtype.is_fp8))
        and architecture >= FP8_ARCHITECTURE
        and aligned
        and p.k <= PACK_BYTES * MAX_THREADS * MAX_LAPS
    )


def rounds_x(p: Problem, plan: Plan) -> bool:
    return p.quantize_inputs and any(kernel.stem == "fp8_inputs" for kernel in kernels_of(plan))


def in_fp8(p: Problem) -> Problem:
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
    """Builds the kernel that prepares x in FP8, for up to `p.n` tokens, from `start` on."""
    grids = p.quantization.weight_grid, p.quantization.token_grid
    rows, length = grids[0].shape(p.m, p.k)
    pads = length % multiple != 0
    to = f"workspace+{start}"
    scales_at = start + round_up(p.n * p.k, 256) * copies
    padded_at = round_up(scales_at + grids[1].bytes_of(p.n, p.k), 256)
    packs = p.k // PACK_BYTES
    threads = round_up(math.ceil(packs / math.ceil(packs / MAX_THREADS)), 32)
    summary = "round x to FP8" if p.quantize_inputs else "arrange x"
    launch = specialise(
        (INPUTS_HEADER,),
        "Fp8Inputs",
        p,
        f"{summary}, overlapped" if overlap else summary,
        constants=(
            ("using", {"Given": tokens_format(p), "Tokens": fp8_tokens(p, pitch)}),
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
        architecture=FP8_ARCHITECTURE,
        overlap=overlap,
    )
    return Staging(
        (launch,),
        x=to if copies else "b",
        x_scales=f"workspace+{scales_at}",
        weight_scales=f"workspace+{padded_at}" if pads else "scale_a",
        end=round_up(padded_at + 4 * rows * round_up(length, multiple) * pads, 256),
    )
