"""Run by test_cuda.py, in a process of its own that has the stand-in for a cuBLAS."""

import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from tests.standins.arithmetic import apply, strided
from tuner.backends.cuda.loader import load_cublas
from tuner.backends.interface import Arguments
from tuner.core.dtypes import DType
from tuner.core.errors import TunerError
from tuner.core.plans.plan import DEFAULT, Classic, Lt
from tuner.core.problem import Problem

path = load_cublas(sys.argv[1], 13)

from tuner.backends.cuda.blas import Cublas  # noqa: E402

OWN_STREAM = 64
plan = Lt(
    algo=66,
    tile=18,
    split_k=3,
    reduction=2,
    swizzle=1,
    option=5,
    stages=35,
    inner_shape=4,
    cluster=7,
)
p = Problem.of(5, 3, 7, "T", out_dtype=DType.FP32, batch=2, lda=9, ldc=6, stride_b=0)
rng = np.random.default_rng(0)
a, b = (rng.integers(-4, 5, x.extent).astype(np.float16) for x in (p.a, p.b))

with closing(Cublas(path, 90, OWN_STREAM).bind(p, 4096)) as gemm:
    for each in (DEFAULT, Classic(algo=104), plan):
        c = np.ones(p.c.extent, np.float32)
        gemm.launch(each, Arguments(a.ctypes.data, b.ctypes.data, c.ctypes.data, 2, -1, 256, 0))
        assert np.array_equal(
            strided(c, p.c), 2 * apply("T", strided(a, p.a)) @ strided(b, p.b) - 1
        )

    (algorithm,) = gemm.algorithms()
    assert algorithm.tiles == {15: (64, 64), 18: (128, 64)} and algorithm.clusters[7] == (4, 2)
    assert gemm.heuristics(8)[0] == Lt(algo=66, tile=15, split_k=4, reduction=2)
    assert gemm.unsplit(2) == Lt(algo=21, tile=5)
    assert gemm.describe(plan) == "algo 66, tile 128x64, cluster 4x2, split-K 3, option 5, swizzled"
    assert gemm.accepts(plan) and not gemm.accepts(Lt(algo=7))

blas = Cublas(path, 90, OWN_STREAM)
for workspace_bytes, stream in ((512, 0), (512, 0), (1024, 0), (1024, 8)):
    with closing(blas.bind(p, workspace_bytes)) as gemm:
        addresses = a.ctypes.data, b.ctypes.data, c.ctypes.data
        gemm.launch(DEFAULT, Arguments(*addresses, 1, 0, 256, stream))

with closing(Cublas(path, 90, OWN_STREAM).bind(p, 0)) as gemm:
    assert [*map(gemm.accepts, (plan, replace(plan, split_k=1), plan))] == [False, True, False]

with pytest.raises(TunerError, match="FNUZ types are AMD's"):
    Cublas(path, 90, OWN_STREAM).bind(Problem.of(16, 16, 16, "T", dtype=DType.FP8_E4M3_FNUZ), 0)
