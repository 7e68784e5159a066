"""The kernel that finishes a product which has been left in the workspace."""

import math
from dataclasses import replace
from functools import cache

from tuner.core.dtypes import DType
from tuner.core.epilogue import Activation, Epilogue
from tuner.core.plans.launch import Launch
from tuner.core.problem import Problem
from tuner.kernels.source import DEVICE_TYPES, device_activation, specialise

FINISH_HEADER = "gemm/finish.cuh"
MAX_BLOCKS, THREADS = 1024, 256
ANY_ARCHITECTURE = 50


def gate_launch(p: Problem) -> Launch:
    """Returns the launch that applies a gate, once the library has added any bias."""
    return _gate_launch(p.m, p.out_dtype, p.epilogue.activation, p.gate_limit)


@cache
def _gate_launch(m: int, dtype: DType, gate: Activation, limit: float) -> Launch:
    inputs = DType.FP16 if dtype is DType.FP32 else dtype
    p = Problem.of(m, 1, 1, dtype=inputs, out_dtype=dtype, epilogue=Epilogue.of(False, gate))
    return finish_launch(replace(p, gate_limit=limit), 0, p.outputs)


def staged(p: Problem) -> Problem:
    """Returns the plain product that comes first. A check does not let GELU's input be rounded."""
    dtype = DType.FP32 if p.epilogue.activation is Activation.GELU else p.out_dtype
    plain = {"epilogue": Epilogue.NONE, "accumulate": False, "residual": False, "gate_limit": 0}
    return replace(p, out_dtype=dtype, ldc=p.m, **plain)  # type: ignore[arg-type]


def finish_launch(p: Problem, first: int, outputs: int, offset: int = 0, parts: int = 1) -> Launch:
    """Returns a launch for so many outputs from `first` on, at any token count and `ldc`.

    Their product lies `offset` bytes into the workspace. If it is in several `parts` of k, each is
    in fp32, and has room for `p.n` tokens.
    """
    given = DEVICE_TYPES[staged(p).out_dtype if parts == 1 else DType.FP32]
    out = f"{DEVICE_TYPES[p.out_dtype]}::Stored*"
    skipped, blocks = p.out_dtype.bytes_of(first), min(MAX_BLOCKS, math.ceil(outputs / 8))
    if parts > 1:
        blocks = min(MAX_BLOCKS, math.ceil(p.n * outputs / 8 / THREADS))
    return specialise(
        (FINISH_HEADER,),
        "Finish",
        p,
        "the epilogue after a product by the library" if parts == 1 else "add up the parts of k",
        constants=(
            ("using", {"From": given, "Activation": device_activation(p)}),
            ("int", {"outputs": outputs, "up": p.outputs, "blocks": blocks, "threads": THREADS}),
            ("i64", {"parts": parts, "part_size": p.m * p.n if parts > 1 else 0}),
            ("bool", {"accumulate": p.accumulate, "bias": p.epilogue.has_bias}),
        ),
        parameters={
            f"const {given}::Stored* from": f"workspace+{offset}",
            f"{out} y": f"c+{skipped}",
            "int tokens": "tokens",
            "int ldy": "ldc",
            "float beta": "beta",
            f"const {out} addend": f"addend+{skipped}",
            f"const {out} bias": f"bias+{skipped}",
        },
        blocks=blocks,
        threads=THREADS,
        architecture=ANY_ARCHITECTURE,
    )
