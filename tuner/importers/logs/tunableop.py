"""Reads a line of PyTorch TunableOp's untuned or results file.

The signatures are those of `TunableGemm.h` and `GemmCommon.h`, in ATen/cuda/tunable.
"""

import re
from functools import lru_cache

from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.problem import parse_op
from tuner.formats.fp8 import FP8_CHANNEL
from tuner.importers.logs.logged_gemm import (
    CUT_SHORT,
    UNENDED,
    LoggedGemm,
    about_bias,
    logged,
    logged_dtype,
    quantised,
)

NAME = "TunableOp"
MARK = "TunableOp_"
CAVEAT = (
    "TunableOp lists a problem once however often it runs, and records no beta, activation or "
    "batch stride: beta is taken as 0, and batches as packed."
)

_TYPE = r"(?:Float8_[a-z0-9]+|c10::complex<\w+>|[A-Za-z0-9]+)"
_LINE = re.compile(
    rf"""(?:(?P<scaled>Scaled)Gemm|Gemm(?:(?P<biased>AndBias)|(?P<batched>StridedBatched))?)
    # `ScaledBlas.cpp` names the types in the order of `_scaled_mm(x, weight.t())`.
    TunableOp_(?(scaled)(?P<in>{_TYPE})_(?P<weight_dtype>{_TYPE})_)
    (?P<out>{_TYPE})_[NT]{{2}}
    "?\s*(?P<comma>[,;\t|])\s*"?
    (?P<transa>[ntc])(?P<transb>[ntc])_(?P<m>\d+)_(?P<n>\d+)_(?P<k>\d+)
    (?(batched)_B_(?P<batch>\d+))
    (?:_ld_(?P<lda>\d+)_(?P<ldb>\d+)_(?P<ldc>\d+))?
    (?(scaled)(?:_rw_(?P<rowwise>\d)(?:_bias_(?P<bias>None|Half|BFloat16|Float))?)?)
    (?P<end>"?\s*(?:$|(?P=comma)))
    # The time only ranks problems, so one that cannot be read is done without.
    (?:[^,;\t|]*(?P=comma)\s*"?(?P<ms>\d{{1,9}}(?:[.,]\d+)?(?:[eE][-+]?\d\d?)?))?""",
    re.VERBOSE | re.ASCII,
)
_COMPLEX = {"c10::complex<float>": "complex64", "c10::complex<double>": "complex128"}
_NO_LDS = "an older PyTorch records no leading dimensions, so the matrices are taken as packed"
_NO_BIAS = "an older PyTorch does not record an FP8 product's bias, so it is taken to have none"
_NO_MODES = (
    "TunableOp records neither fast accumulation nor scales by block, so FP8 is taken to sum in "
    "fp32, with one scale for each matrix or row"
)


@lru_cache(maxsize=4096)
def read(line: str) -> LoggedGemm | str:
    """Returns the GEMM, or why it is not understood."""
    if not (match := _LINE.search(line)):
        return CUT_SHORT
    is_full = bool(match["bias"] if match["scaled"] else match["ldc"])
    # A number that ends the file may have lost digits, though one column's ldc does not matter.
    if not match["end"] and not (is_full and (match["scaled"] or match["n"] == "1")):
        return UNENDED
    keys = "m", "n", "k", "batch", "lda", "ldb", "ldc"
    bias = None if match["bias"] in (None, "None") else _dtype(match["bias"])
    try:
        problem = logged(
            **{key: int(match[key]) for key in keys if match[key]},
            transa=parse_op(match["transa"]),
            transb=parse_op(match["transb"]),
            dtype=_dtype(match["in"] or match["out"]),
            out_dtype=_dtype(match["out"]),
            weight_dtype=match["weight_dtype"] and _dtype(match["weight_dtype"]),
            epilogue=Epilogue.BIAS if match["biased"] or bias else Epilogue.NONE,
        )
        if match["rowwise"] == "1":
            problem = quantised(problem, FP8_CHANNEL)
    except ValueError as error:
        return str(error)
    doubts = {
        _NO_LDS: not match["ldc"],
        _NO_BIAS: match["scaled"] and not match["bias"],
        _NO_MODES: match["scaled"],
    }
    return LoggedGemm(
        problem,
        microseconds=1000 * float((match["ms"] or "0").replace(",", ".")),
        assumed=(*filter(doubts.get, doubts), *about_bias(problem, bias)),
        ends_early=not is_full and match["end"].isspace(),
    )


def _dtype(name: str) -> DType:
    return logged_dtype(name, _COMPLEX.get(name, name))
