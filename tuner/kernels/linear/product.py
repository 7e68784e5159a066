"""What the kernels that run a whole linear layer have in common: their constants and arguments."""

import math
from collections.abc import Mapping
from typing import Any

from tuner.core.plans.plan import Steps
from tuner.core.problem import Problem
from tuner.kernels.family import Family, KernelRequest
from tuner.kernels.formats import scale_type, tokens_format
from tuner.kernels.source import DEVICE_TYPES, device_activation, specialise


def product_constants(
    p: Problem, tokens: str, *, ragged: bool, overlap: bool
) -> list[tuple[str, Mapping[str, object]]]:
    """`tokens` is the kernels' name for the format of x."""
    return [
        ("using", {"Activation": device_activation(p)}),
        ("using", {"Weights": p.quantization.device_type, "Tokens": tokens}),
        ("int", {"m": p.m, "n": p.n, "k": p.k}),
        ("i64", {"lda": p.lda, "ldb": p.ldb, "ldc": p.ldc}),
        ("bool", {"out_in": p.transa == "T", "ragged": ragged, "overlap": overlap}),
        ("bool", {"accumulate": p.accumulate, "bias": p.epilogue.has_bias}),
    ]


def grid_of(request: KernelRequest, jobs: int, width: int) -> dict[str, int]:
    """Returns the keywords for a ring's jobs. Fewer tokens need fewer columns of them."""
    columns = math.ceil(request.problem.n / width)
    if request.ragged and columns > 1:
        return {"blocks": jobs // columns, "grain": width}
    return {"blocks": jobs}


def linear_plan(
    family: Family[Any],
    headers: tuple[str, ...],
    request: KernelRequest,
    struct: str,
    summary: str,
    *,
    choices: Mapping[str, int],
    cluster: int,
    pitch: int = 0,
    **launch: Any,
) -> Steps:
    """Builds a plan of one kernel. `pitch` is for x's scales, and `launch` for `specialise`."""
    p = request.problem
    out = f"{DEVICE_TYPES[p.out_dtype]}::Stored*"
    scales = {f"const {scale_type(p)}* w_scales": "scale_a", "const float* x_scales": "scale_b"}
    scales |= {"const u8* zero_points": "zero_points"} if p.quantization.zero_points else {}
    kernel = specialise(
        headers,
        struct,
        p,
        f"{summary}, cluster {cluster}" if cluster > 1 else summary,
        constants=(
            *product_constants(
                p, tokens_format(p, pitch), ragged=request.ragged, overlap=request.overlap
            ),
            ("int", choices),
        ),
        parameters={
            f"const u{8 * p.a_dtype.size}* w": "a",
            f"const u{8 * p.dtype.size}* x": "b",
            f"{out} y": "c",
            "float alpha": "alpha",
            "float beta": "beta",
            f"const {out} addend": "addend",
            f"const {out} bias": "bias",
            "int tokens": "tokens",
            **(scales if p.is_quantised else {}),
        },
        cluster=cluster,
        overlap=request.overlap,
        **launch,
    )
    return Steps.of(family.name, kernel)
