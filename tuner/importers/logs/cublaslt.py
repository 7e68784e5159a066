"""Reads a line of cuBLASLt's log. From level 2 on it traces every product, cuBLAS's own too."""

import re
from functools import lru_cache

from tuner.importers.logs.descriptors import ADDRESS, fields_of, traced
from tuner.importers.logs.logged_gemm import CUT_SHORT, LoggedGemm

NAME = "cuBLASLt"
MARK = "[Trace][cublasLt"
CAVEAT = ""

_CALL = re.compile(r"\[Trace\]\[cublasLt[A-Z]*Matmul\]")
_PARTS = re.compile(
    r" A=\w+ Adesc=\[([^]]*)\] B=\w+ Bdesc=\[([^]]*)\] C=\w+ Cdesc=\[([^]]*)\]"
    r" D=\w+ Ddesc=\[([^]]*)\] computeDesc=\[([^]]*)\] algo=\[[^]]*\]"
    r" workSpace=\w+ \w+=\d+ beta=(\S+) outOfPlace=(\d)"
)


def read(line: str) -> LoggedGemm | str | None:
    """Returns the GEMM, or why it is not understood, or None if the line traces something else."""
    if not (call := _CALL.search(line)):
        return None
    if not (parts := _PARTS.match(line, call.end())):
        return CUT_SHORT
    *layouts, compute, beta, apart = parts.groups()
    return _read(tuple(layouts), ADDRESS.sub("=", compute), beta != "0", apart != "0")


@lru_cache(maxsize=4096)
def _read(layouts: tuple[str, ...], compute: str, adds: bool, apart: bool) -> LoggedGemm | str:
    return traced([*map(fields_of, layouts)], fields_of(compute), adds, apart)
