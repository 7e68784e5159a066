"""Puts words to a refusal, for which cuBLAS gives only a status. The library alone decides."""

from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.problem import Problem
from tuner.formats.fp8 import FP8_BLOCK


def exceeded_limit(p: Problem, architecture: int) -> str | None:
    if p.dtype.is_fp8:
        return _fp8_limit(p, architecture)
    if p.epilogue is not Epilogue.NONE and (p.out_dtype is DType.INT32 or p.dtype.is_complex):
        return f"cuBLASLt fuses no epilogue into an output of {p.out_dtype}"
    if p.dtype is DType.INT8:
        if any(size % 4 for size in (p.m, p.k, p.lda, p.ldb, p.stride_a, p.stride_b)):
            return "int8 needs m, k, and the leading dimensions and strides in multiples of 4"
        if p.out_dtype is DType.INT32 and (p.transa, p.transb) != ("T", "N"):
            return "int8 gives int32 at every size only with transa T and transb N"
    if p.dtype is DType.BF16 and architecture < 80:
        return "bf16 needs sm_80 or later"
    return None


def _fp8_limit(p: Problem, architecture: int) -> str | None:
    if p.dtype.is_fnuz:
        return "the FNUZ types are AMD's; use fp8_e4m3 or fp8_e5m2"
    if architecture < 89:
        return "FP8 needs sm_89 or later"
    if p.a_dtype is p.dtype is DType.FP8_E5M2:
        return "cuBLASLt cannot multiply e5m2 by e5m2; set `weight_dtype: fp8_e4m3`"
    if p.out_dtype is DType.FP8_E5M2 and not p.weight_dtype:
        return "an e5m2 output needs an e5m2 input"
    if (p.transa, p.transb) != ("T", "N") and not 100 <= architecture < 120:
        return (
            "on this card FP8 needs transa T and transb N, as in an `out_in` layer's forward pass"
        )
    sizes = p.k, p.lda, p.ldb, p.m * p.out_dtype.size, p.ldc * p.out_dtype.size
    if any(size % 16 for size in sizes):
        return "FP8 needs every column of A, B and C to span a multiple of 16 bytes"
    if p.quantization == FP8_BLOCK and (p.m % 4 or p.n % 4):
        return "scales by block need m and n in multiples of 4"
    return None
