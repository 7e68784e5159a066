"""What the tests run in a process of its own: python -m tests.rocm.programs FUNCTION ARGUMENT..."""

import ctypes
import json
import sys
from importlib import import_module

import numpy as np

from tests import matrix
from tests.gpu.arrays import Cupy
from tests.standins.gpu import Array
from tuner import GemmTest, Runtime, StridedGemmTest, TunerError
from tuner.backends import open_backend
from tuner.cli.common.gpus import open_workers
from tuner.core.plans.plan import DEFAULT
from tuner.core.problem import Problem
from tuner.core.results.result import Effort
from tuner.core.target import Conditions
from tuner.tuning.measure.bench import open_bench
from tuner.tuning.sweep import sweep

HOST_MOVES = lambda _, __, view: Array(view), lambda array: array.host


def second_card(folder):
    """Prints the device of an output that is made while the first card is current."""
    sys.path.insert(0, folder)
    x, weight = (Array(np.ones(shape, "f2")) for shape in ((2, 8), (4, 8)))
    x.device.id = weight.device.id = 1
    with Runtime(import_module("model"), device=1, mode="off") as rt:
        print(rt.linear("up", x, weight).device.id, import_module("cupy").current)


def contexts_of_a_worker():
    """Prints the cards on which tuning the second opens a context."""
    with open_workers("1", None, None) as (worker,):
        sweep(Problem.of(8, 8, 8), worker._open_backend(), Conditions(), effort=Effort.QUICK)
    print(import_module("cupy").opened)


def every_row(folder, mode="require"):
    """Prints, for each call: its layer, whether it was right or else the error, and what ran."""
    sys.path.insert(0, folder)
    module, outcomes = import_module("model"), []
    with Runtime(module, mode=mode) as rt:
        cupy = import_module("cupy")
        moves = Cupy.to_device, Cupy.to_host
        if not hasattr(cupy, "ndarray"):
            moves = HOST_MOVES
        # The streams block, so that the copies on the default one are ordered with them.
        streams = [cupy.cuda.Stream(non_blocking=False) for _ in range(2)]
        for i, (row, p) in enumerate(matrix.rows_and_problems(module)):
            try:
                right = bool(matrix.is_right(rt, module, row, p, *moves, stream=streams[i % 2]))
            except TunerError as error:
                right = str(error)
            outcomes.append((row.layer, right, rt.last_call().reason))
    print(json.dumps(outcomes))


def in_a_capture(folder):
    """Prints what becomes of a stream's first call, and of one that is the first to hipBLASLt."""
    sys.path.insert(0, folder)
    module = import_module("model")
    rows = {row.layer: (row, p) for row, p in matrix.rows_and_problems(module)}
    with Runtime(module) as rt:
        cupy = import_module("cupy")
        used, new = (cupy.cuda.Stream(non_blocking=False) for _ in range(2))
        matrix.is_right(rt, module, *rows["plain"], *HOST_MOVES, stream=used)
        for stream in (new, used):
            cupy.hip.hipStreamBeginCapture(ctypes.c_void_p(stream.ptr), 0)
            try:
                print(matrix.is_right(rt, module, *rows["fused"], *HOST_MOVES, stream=stream))
            except TunerError as error:
                print(error)
    print(bool(cupy.is_capturing(used.ptr)))  # after the runtime has freed its workspace


def classic():
    with GemmTest(24, 9, 40, "T", "N") as plain, StridedGemmTest(3, 8, 7, 16) as strided:
        ids, called = [plain.test_algo(loops=3), strided.test_algo(loops=3)], set()
        plain.run(2, called.add)
        plans = [tuned.plan for tuned in plain.tune("quick")]
    print(json.dumps({"ids": ids, "called": sorted(called), "plans": plans}))


def timings_with_stalls(*stalls):
    with open_bench(open_backend(), Problem.of(8, 8, 8), Conditions()) as bench:
        steady = bench.screen(DEFAULT)
        import_module("cupy").stalls += map(int, stalls)
        print(steady, *bench.rounds([DEFAULT], 1, round_us=1)[DEFAULT])


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
