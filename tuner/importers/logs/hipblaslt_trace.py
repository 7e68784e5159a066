"""Reads a line of hipBLASLt's trace, which is cuBLASLt's with other words and fewer facts.

`rocblaslt_matmul` writes it, in `rocblaslt_mat.cpp`, and `utility.cpp` spells the descriptors.
"""

import re
from functools import lru_cache

from tuner.importers.logs.descriptors import ADDRESS, Fields, fields_of, traced
from tuner.importers.logs.logged_gemm import CUT_SHORT, LoggedGemm

NAME = "hipBLASLt's trace"
MARK = "[Trace][rocblaslt_matmul]"
CAVEAT = ""

_PARTS = re.compile(
    r" A=\S+ Adesc=\[([^]]*)\] B=\S+ Bdesc=\[([^]]*)\] C=(\S+) Cdesc=\[([^]]*)\]"
    r" D=(\S+) Ddesc=\[([^]]*)\] computeDesc=\[([^]]*)\] workSpace=\S+ \w+=\d+"
    r" alpha(Vector)?=\S+ beta=(\S+) stream="
)
# Later releases write a complex number, whatever the type.
_ZERO = re.compile(r"-?0(\.0*)?|\(-?0(\.0*)?,-?0(\.0*)?\)")
_IN_CUBLASLT = {
    "transA": "transa",
    "transB": "transb",
    "biasType": "biasDataType",
    "batch_count": "batchCount",
    "batch_stride": "stridedBatchOffset",
    "COMPUTE_32XF": "COMPUTE_32F_FAST_TF32",
}
_NO_SCALES = (
    "the trace shows no scales, so FP8 is taken to have one for each matrix and not by row or "
    "block; HIPBLASLT_LOG_MASK=32 shows them"
)
_NO_INT32 = (
    "the trace has no name for the type of an int8 product's output, so it is taken as int32"
)


def read(line: str) -> LoggedGemm | str:
    """Returns the GEMM, or why it is not understood."""
    if not (parts := _PARTS.match(line.partition(MARK)[2])):
        return CUT_SHORT
    a, b, c_address, c, d_address, d, compute, vector, beta = parts.groups()
    if vector:
        return "an alpha for each row is not supported"
    adds = not _ZERO.fullmatch(beta)
    return _read((a, b, c, d), ADDRESS.sub("=", compute), adds, c_address != d_address)


@lru_cache(maxsize=4096)
def _read(texts: tuple[str, ...], compute: str, adds: bool, apart: bool) -> LoggedGemm | str:
    layouts = [*map(_translated, texts)]
    if any(layout.pop("batch_mode", "0") != "0" for layout in layouts):
        return "a batch that is not strided is not supported"
    unnamed = "COMPUTE_32I" in compute and layouts[3].get("type") == "Invalid"
    if unnamed:
        layouts[2]["type"] = layouts[3]["type"] = "R_32I"
    seen = traced(layouts, _translated(compute), adds, apart)
    if isinstance(seen, str):
        return seen
    doubts = {_NO_SCALES: seen.problem.dtype.is_fp8, _NO_INT32: unnamed}
    return seen._replace(assumed=(*seen.assumed, *filter(doubts.get, doubts)))


def _translated(descriptor: str) -> Fields:
    pairs = fields_of(descriptor).items()
    return {_IN_CUBLASLT.get(key, key): _IN_CUBLASLT.get(value, value) for key, value in pairs}
