"""Reads a line of hipBLASLt's bench log: a `hipblaslt-bench` command that would repeat a call.

`logBenchFromTensileDataGemm` writes it, in `tensile_host.cpp`.
"""

import re
from functools import lru_cache

from tuner.core.dtypes import DType
from tuner.core.epilogue import Activation, Epilogue
from tuner.core.problem import Problem, parse_op
from tuner.importers.logs.logged_gemm import (
    CUT_SHORT,
    UNENDED,
    LoggedGemm,
    about_bias,
    logged,
    logged_dtype,
    require,
)

NAME = "hipBLASLt's bench log"
MARK = "hipblaslt-bench "
CAVEAT = ""

Flags = dict[str, str]

# A flag, and its value if it has one. A value may be a negative number.
_FLAG = re.compile(r"\s*--?([A-Za-z]\w*)(?:\s+(?!--?[A-Za-z]|-+(?:\s|$))(\S+))?")
_SIZES = {
    **{name: name for name in ("lda", "ldb", "stride_a", "stride_b")},
    **{"ldd": "ldc", "stride_d": "stride_c", "batch_count": "batch"},
}
_NEEDED = "m", "n", "k", "transA", "transB", "a_type", "b_type", "d_type", "compute_type"
# These tell how to time the call, which solution ran it, or what is no part of a problem.
_IDLE = {
    *("api_method", "algo_method", "solution_index", "splitk", "wgm", "flush", "any_stride"),
    *("rotating", "cold_iters", "iters", "use_gpu_timer", "print_kernel_info", "initialization"),
    *("alpha", "alphai", "scale_type", "scaleD", "lde", "stride_e", "aux_type"),
}
# Any other flag changes what is computed, so a line that has one is not understood.
_KNOWN = {
    *(*_SIZES, *_NEEDED, *_IDLE, "ldc", "stride_c", "c_type", "beta", "betai", "batch_mode"),
    *("scaleA", "scaleB", "scaleC", "activation_type"),
    *("bias_vector", "bias_source", "bias_stride", "bias_type"),
}
_ACTIVATIONS = {"none": Activation.IDENTITY, "relu": Activation.RELU, "gelu": Activation.GELU}
_TYPES = {
    **{f"{name}_r": name for name in ("f16", "bf16", "f32", "f64", "i8", "i32")},
    **{"f8_r": "e4m3", "bf8_r": "e5m2", "f8_fnuz_r": "e4m3fnuz", "bf8_fnuz_r": "e5m2fnuz"},
    **{"f32_c": "complex64", "f64_c": "complex128"},
}


@lru_cache(maxsize=4096)
def read(line: str) -> LoggedGemm | str | None:
    """Returns the GEMM, or why it is not understood, or None if the line only names the program."""
    words = line.partition(MARK)[2].strip()
    if not words.startswith("-"):
        return None
    flags: Flags = dict(_FLAG.findall(words))
    # The activation is the last part of the problem that the library writes.
    last = [flag for flag in flags if flag not in _IDLE][-1:]
    is_whole = last == ["activation_type"] and flags["activation_type"] in _ACTIVATIONS
    if not (is_whole or line.endswith("\n")):
        return UNENDED
    if _FLAG.sub("", words) or not all(map(flags.get, _NEEDED)):
        return CUT_SHORT
    try:
        _check(flags)
        problem = _problem(flags)
        ends_early = "activation_type" not in flags
        return LoggedGemm(problem, assumed=_assumed(problem, flags), ends_early=ends_early)
    except ValueError as error:
        return str(error)


def _check(flags: Flags) -> None:
    # 0 is no scale and 1 a single one.
    require(
        {flags.get("scaleA", ""), flags.get("scaleB", "")} <= {"", "0", "1"},
        "scaling by row or block",
    )
    for flag in flags:
        require(flag in _KNOWN, f"--{flag}")
    allowed = {
        "compute_type": ("f32_r", "xf32_r", "f64_r", "i32_r"),
        "activation_type": tuple(_ACTIVATIONS),
        "batch_mode": ("0",),
        "bias_source": ("d",),
    }
    for flag, values in allowed.items():
        require(flags.get(flag, values[0]) in values, f"--{flag} {flags.get(flag)}")
    batched = flags.get("batch_count", "1") != "1"
    require(not batched or flags.get("bias_stride", "0") == "0", "a bias for each batch")
    if _adds(flags):
        require("scaleC" not in flags, "a scale on C, where beta is not 0,")
        pairs = [("c_type", "d_type"), ("ldc", "ldd")]
        if batched:
            pairs.append(("stride_c", "stride_d"))
        alike = all(flags[c] == flags[d] for c, d in pairs if c in flags and d in flags)
        require(alike, "a C of another type or layout than the output")


def _problem(flags: Flags) -> Problem:
    dtype, weight_dtype = _dtype(flags["b_type"]), _dtype(flags["a_type"])
    if dtype is weight_dtype is DType.FP32 and flags["compute_type"] == "xf32_r":
        dtype = weight_dtype = DType.TF32
    fused = "bias_vector" in flags, _ACTIVATIONS[flags.get("activation_type", "none")]
    return logged(
        *(int(flags["m"]), int(flags["n"]), int(flags["k"])),
        transa=parse_op(flags["transA"]),
        transb=parse_op(flags["transB"]),
        **{key: int(flags[flag]) for flag, key in _SIZES.items() if flag in flags},
        dtype=dtype,
        weight_dtype=weight_dtype,
        out_dtype=_dtype(flags["d_type"]),
        accumulate=_adds(flags),
        epilogue=Epilogue.of(*fused),
    )


def _assumed(p: Problem, flags: Flags) -> tuple[str, ...]:
    doubts = {
        "the bench log has no addresses, so beta is taken to scale the output and not a residual; "
        "HIPBLASLT_LOG_LEVEL=2 tells them apart": p.accumulate,
        "f8_r and bf8_r may stand for either kind of FP8, and are taken as fp8_e4m3 and fp8_e5m2; "
        "for gfx942, add _fnuz to those": p.dtype.is_fp8 and not p.dtype.is_fnuz,
        "the line states no activation, so it is taken to have none": "activation_type"
        not in flags,
        "a conjugate is written as a plain transpose, and is taken as one": (
            p.dtype.is_complex and "T" in (p.transa, p.transb)
        ),
    }
    bias = flags.get("bias_type") if p.epilogue.has_bias else None
    return *filter(doubts.get, doubts), *about_bias(p, _dtype(bias) if bias else None)


def _adds(flags: Flags) -> bool:
    return any(float(flags.get(part, 0)) for part in ("beta", "betai"))


def _dtype(name: str) -> DType:
    return logged_dtype(name, _TYPES.get(name, ""))
