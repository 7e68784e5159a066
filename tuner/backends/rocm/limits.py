"""What AMD's manuals rule out."""

import re

from tuner.core.dtypes import DType
from tuner.core.problem import Problem

_FNUZ_CARDS = "gfx942"


def exceeded_limit(p: Problem, architecture: str) -> str | None:
    """Puts words to a refusal, for which the libraries give only a status."""
    if p.dtype is DType.INT8 and p.out_dtype is DType.FP32:
        return "ROCm multiplies int8 only into int32"
    if p.is_classic:
        return None
    if reason := beyond_hipblaslt(p, architecture):
        return reason
    if p.out_dtype.is_fp8 and p.epilogue.has_bias:
        return "hipBLASLt adds no bf16 bias to an FP8 output"
    return None


def beyond_hipblaslt(p: Problem, architecture: str) -> str | None:
    """Says what hipBLASLt must not be asked, since how it would refuse is not documented."""
    if re.fullmatch(r"gfx(8..|90[^8a]|10..)", architecture):
        return f"epilogues, residuals and FP8 need hipBLASLt, which does not run on {architecture}"
    if p.dtype.is_complex:
        return "epilogues and residuals need hipBLASLt, which has no complex types"
    if p.dtype is DType.INT8 and p.out_dtype is DType.FP32:
        return "ROCm multiplies int8 only into int32"
    if not p.dtype.is_fp8:
        return None
    if re.fullmatch(r"gfx(90.|11..)", architecture):
        return f"{architecture} has no FP8"
    if p.dtype.is_fnuz != (architecture == _FNUZ_CARDS):
        own = "fp8_e4m3 or fp8_e5m2" if p.dtype.is_fnuz else "fp8_e4m3_fnuz or fp8_e5m2_fnuz"
        return f"{architecture} has another kind of FP8, with other bits; use {own}"
    return None
