"""The fields of a problem, and which of their values go together. Errors name the one at fault."""

from dataclasses import dataclass, field
from typing import Literal

from tuner.core.dtypes import MATRIX_TYPES, DType
from tuner.core.epilogue import Activation, Epilogue
from tuner.core.errors import FieldError
from tuner.core.weight_format import UNQUANTISED, WeightFormat

Op = Literal["N", "T", "C"]

# One block counts every expert's tokens in shared memory, and a token's experts may each be a warp.
MAX_EXPERTS, MAX_TOP_K = 2048, 32
MAX_TOTAL_EXPERTS = 1 << 16  # on all GPUs
EXPERT_STEP = 8  # elements, of which each row has a whole number
# The square of a larger limit would not fit fp16.
LEAST_LIMIT, MOST_LIMIT = 1, 255


@dataclass(frozen=True, kw_only=True)
class ProblemFields:
    dtype: DType
    out_dtype: DType
    transa: Op
    transb: Op
    m: int
    k: int
    n: int
    lda: int
    ldb: int
    ldc: int
    batch: int = 1
    stride_a: int = 0
    stride_b: int = 0
    stride_c: int = 0
    accumulate: bool = False  # beta is not zero
    epilogue: Epilogue = Epilogue.NONE
    residual: bool = False  # beta scales another matrix, which lies as C does and may be C
    weight_dtype: DType | None = None  # A's, where that is not `dtype`
    quantization: WeightFormat = UNQUANTISED  # of A. A B in bytes then has scales too.
    quantize_inputs: bool = False  # a plan may round a 16-bit B to A's type
    experts: int = 0
    top_k: int = 0
    # Stored plans are named by their repr, and no library call among their steps has these two.
    gate_limit: float = field(default=0, repr=False)  # 0 if there is none
    total_experts: int = field(default=0, repr=False)  # on all GPUs, or 0 if this one has them all

    @property
    def is_quantised(self) -> bool:
        return self.quantization != UNQUANTISED

    @property
    def has_rounded_x(self) -> bool:
        """Whether B has the type of quantised weights, and scales of its own."""
        return self.dtype is self.quantization.dtype


def check_combination(p: ProblemFields) -> None:
    if p.experts or p.top_k or p.total_experts:
        _check_experts(p)
    if p.is_quantised or p.quantize_inputs:
        _check_quantization(p)
    _check_types(p)
    if p.epilogue.is_gated:
        _check_gate(p)
    if p.gate_limit and p.epilogue.activation is not Activation.SWIGLU:
        raise FieldError("gate_limit", f"is for swiglu and bias_swiglu, not for {p.epilogue}")
    if p.gate_limit and not LEAST_LIMIT <= p.gate_limit <= MOST_LIMIT:
        raise FieldError("gate_limit", f"must be from {LEAST_LIMIT} to {MOST_LIMIT}")


def _check_experts(p: ProblemFields) -> None:
    if not 1 <= p.experts <= MAX_EXPERTS:
        raise FieldError("experts", f"must be from 1 to {MAX_EXPERTS}")
    if not 1 <= p.top_k <= MAX_TOP_K:
        raise FieldError("top_k", f"must be from 1 to {MAX_TOP_K}")
    if p.total_experts and not p.experts < p.total_experts <= MAX_TOTAL_EXPERTS:
        reason = f"counts those on all GPUs, so it must be from this GPU's {p.experts}"
        raise FieldError("total_experts", f"{reason} to {MAX_TOTAL_EXPERTS}")
    if p.top_k > p.total_experts > 0:
        raise FieldError("top_k", f"{p.top_k} is more than the {p.total_experts} on all GPUs")
    if p.top_k > p.experts and not p.total_experts:
        hint = "if there are others on other GPUs, give `total_experts`"
        raise FieldError("top_k", f"{p.top_k} is more than the {p.experts} experts; {hint}")
    if not p.dtype.is_half:
        raise FieldError("dtype", "experts take x in bf16 or fp16")
    if p.out_dtype is not p.dtype:
        raise FieldError("out_dtype", "experts give the type that they take; remove it")
    if not (p.epilogue.is_gated or p.epilogue.needs_experts):
        raise FieldError("epilogue", "experts need a gate, such as swiglu, or else relu2")
    step = max(p.quantization.k_multiple, EXPERT_STEP)
    for name, size in (("k", p.k), ("m", p.epilogue.outputs(p.m))):
        if size % step:
            why = ", which is how many 4-bit weights go together" if step > EXPERT_STEP else ""
            raise FieldError(name, f"{size} is not a multiple of {step}{why}; pad it")
    if (p.transa, p.lda, p.ldb, p.ldc) != ("T", p.k, p.k, p.k):
        raise FieldError("experts", "take packed [out, in] weights, and a packed x")


def _check_types(p: ProblemFields) -> None:
    if p.dtype not in MATRIX_TYPES:
        raise FieldError("dtype", f"{p.dtype} is only for quantised weights")
    if p.dtype is DType.INT32:
        raise FieldError("dtype", "int32 is only an output type, that of int8")
    if p.out_dtype not in p.dtype.outputs and not p.has_rounded_x:
        choices = " or ".join(p.dtype.outputs)
        reason = f"{p.dtype} cannot give {p.out_dtype}; use {choices}"
        raise FieldError("out_dtype", reason)
    if p.weight_dtype and p.weight_dtype not in p.dtype.fp8_kin:
        reason = f"{p.weight_dtype} cannot multiply {p.dtype}; only like FP8 types mix"
        raise FieldError("weight_dtype", reason)
    if p.dtype.is_complex and p.epilogue.activates:
        raise FieldError("epilogue", f"{p.epilogue.activation.value} needs a real type")
    if p.out_dtype.is_fp8 and p.accumulate:
        reason = "an FP8 output cannot take a beta or a residual; use bf16, fp16 or fp32"
        raise FieldError("out_dtype", reason)


def _check_quantization(p: ProblemFields) -> None:
    format_, name = p.quantization, p.quantization.word
    if p.quantize_inputs and not format_.may_round(p.dtype):
        raise FieldError("quantize_inputs", "is for FP8 or int8 weights and a 16-bit x")
    types = [DType.BF16, DType.FP16, DType.FP8_E4M3] if format_.is_fp8 else [DType.BF16, DType.FP16]
    if p.dtype not in types and not (p.has_rounded_x and format_.rounded_type):
        raise FieldError("dtype", f"{name} takes x in {', '.join(types[:-1])} or {types[-1]}")
    if p.k % (run := format_.k_multiple):
        why = "share a scale" if format_.weight_grid.depth == run else "are packed together"
        reason = f"{p.k} inputs are not a multiple of {run}, which is how many {why}"
        raise FieldError("k", f"{reason}; pad the weights and x")
    if not (p.out_dtype.is_half or p.out_dtype is DType.FP32):
        raise FieldError("out_dtype", f"{name} gives bf16, fp16 or fp32")
    if p.weight_dtype:
        raise FieldError("weight_dtype", f"the weights of {name} are {format_.dtype}; remove it")
    if (p.transa, p.transb, p.batch, p.lda) != ("T", "N", 1, p.k):
        raise FieldError("quantization", "is for linear layers whose weights are `out_in`")


def _check_gate(p: ProblemFields) -> None:
    wide_enough = p.out_dtype.is_half or p.out_dtype is DType.FP32
    if not ((p.dtype.is_half or p.dtype.is_fp8 or p.is_quantised) and wide_enough):
        reason = "takes 16-bit or FP8 inputs, and gives a 16-bit or fp32 output"
        raise FieldError("epilogue", f"{p.epilogue} {reason}")
    if p.m % 2:
        raise FieldError("m", "counts the gate's rows and the up rows, so it cannot be odd")
    if p.accumulate:
        raise FieldError("epilogue", f"{p.epilogue} cannot take a beta or a residual")
    if p.batch > 1 or p.transb != "N":
        raise FieldError("epilogue", f"{p.epilogue} is for linear layers")
