"""Lists and runs hipBLASLt's solutions. `hipblaslt.hpp` makes the same calls in C++."""

import ctypes
import threading
import weakref
from contextlib import ExitStack
from ctypes import byref, c_int32, c_int64, c_void_p
from functools import cache
from typing import Any

from tuner.backends.interface import Arguments
from tuner.backends.rocm import abi, driver
from tuner.backends.rocm.abi import hipblasLtMatmulAlgo_t as Algo
from tuner.backends.rocm.abi import hipblasLtMatmulHeuristicResult_t as Suggestion
from tuner.backends.rocm.rocblas import NOWHERE
from tuner.backends.scalars import scalar
from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.errors import PlanError
from tuner.core.problem import Matrix, Problem

_OPS = {"N": abi.HIPBLAS_OP_N, "T": abi.HIPBLAS_OP_T}
_TYPES = {
    DType.FP16: abi.HIP_R_16F,
    DType.BF16: abi.HIP_R_16BF,
    DType.FP32: abi.HIP_R_32F,
    DType.FP64: abi.HIP_R_64F,
    DType.INT8: abi.HIP_R_8I,
    DType.INT32: abi.HIP_R_32I,
    DType.FP8_E4M3: abi.HIP_R_8F_E4M3,
    DType.FP8_E5M2: abi.HIP_R_8F_E5M2,
    DType.FP8_E4M3_FNUZ: abi.HIP_R_8F_E4M3_FNUZ,
    DType.FP8_E5M2_FNUZ: abi.HIP_R_8F_E5M2_FNUZ,
}
_COMPUTE_TYPES = {
    DType.TF32: abi.HIPBLAS_COMPUTE_32F_FAST_TF32,
    DType.FP64: abi.HIPBLAS_COMPUTE_64F,
    DType.INT32: abi.HIPBLAS_COMPUTE_32I,
}
_EPILOGUES = {
    Epilogue.NONE: abi.HIPBLASLT_EPILOGUE_DEFAULT,
    Epilogue.BIAS: abi.HIPBLASLT_EPILOGUE_BIAS,
    Epilogue.RELU: abi.HIPBLASLT_EPILOGUE_RELU,
    Epilogue.GELU: abi.HIPBLASLT_EPILOGUE_GELU,
    Epilogue.BIAS_RELU: abi.HIPBLASLT_EPILOGUE_RELU_BIAS,
    Epilogue.BIAS_GELU: abi.HIPBLASLT_EPILOGUE_GELU_BIAS,
}


class HipblasLt:
    def __init__(self, stream: int) -> None:
        """A GPU must have been seen first: with none, `hipblasLtCreate` ends the process."""
        self.functions = abi.functions(driver.HIPBLASLT, abi.HIPBLASLT_FUNCTIONS)
        self._lock = threading.Lock()
        self._handles: dict[int, c_void_p] = {}
        self.handle = self.handle_for(stream)  # also for questions, which use no stream
        number, commit = ctypes.c_int(), ctypes.create_string_buffer(256)
        self.call("hipblasLtGetVersion", self.handle, byref(number))
        self.call("hipblasLtGetGitRevision", self.handle, commit)
        parts = number.value // 100_000, number.value // 100 % 1000, number.value % 100
        self.version = ".".join([*map(str, parts), commit.value.decode()]).rstrip(".")

    def handle_for(self, stream: int) -> c_void_p:
        """Kernels synchronise through a handle's memory, so streams cannot share one."""
        with self._lock:
            if stream not in self._handles:
                self._handles[stream] = self.create("hipblasLtCreate")
            return self._handles[stream]

    def call(self, name: str, *arguments: object) -> None:
        if status := self.functions[name](*arguments):
            raise PlanError(f"{name} returned status {status}")

    def create(self, name: str, *arguments: object) -> c_void_p:
        made = c_void_p()
        self.call(name, byref(made), *arguments)
        return made

    def index_of(self, algo: Algo) -> int:
        return int(self.functions["getIndexFromAlgo"](byref(algo)))

    def algo_of(self, index: int) -> Algo | None:
        """The library may succeed and give none. One that names another index is not trusted."""
        wanted, found = ctypes.c_int(index), abi.Vector()
        start = ctypes.addressof(wanted)
        indices = abi.Vector(start, *[start + ctypes.sizeof(wanted)] * 2)
        status = self.functions["getAlgosFromIndex"](self.handle, byref(indices), byref(found))
        algo = None
        if not status and found.end - found.begin == ctypes.sizeof(Suggestion):
            algo = Algo.from_buffer_copy(Suggestion.from_address(found.begin).algo)
        _operator_delete()(c_void_p(found.begin))
        return algo if algo is not None and self.index_of(algo) == index else None


class Matmul:
    """One problem, described to hipBLASLt. Each method may raise `PlanError`."""

    def __init__(self, lt: HipblasLt, problem: Problem, workspace_bytes: int) -> None:
        self._lt, self._problem, self._workspace_bytes = lt, problem, workspace_bytes
        self._pinned: dict[int, Algo | None] = {}
        self._cleanup = ExitStack()
        weakref.finalize(self, self._cleanup.close)
        p = problem
        compute = _COMPUTE_TYPES.get(p.out_dtype, abi.HIPBLAS_COMPUTE_32F)
        self._desc = self._own("MatmulDesc", compute, _TYPES[p.out_dtype.accumulator])
        self._describe(abi.HIPBLASLT_MATMUL_DESC_TRANSA, c_int32(_OPS[p.transa]))
        self._describe(abi.HIPBLASLT_MATMUL_DESC_TRANSB, c_int32(_OPS[p.transb]))
        self._describe(abi.HIPBLASLT_MATMUL_DESC_EPILOGUE, c_int32(_EPILOGUES[p.epilogue]))
        if p.epilogue.has_bias:
            self._describe(abi.HIPBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, c_int32(_TYPES[p.bias_dtype]))
        self._a, self._b = self._layout(p.a, p.a_dtype), self._layout(p.b, p.dtype)
        self._c = self._layout(p.c, p.out_dtype)

    def suggestions(self, count: int) -> list[Algo]:
        """Returns the heuristic's own suggestions, best first, and then all others that fit."""
        self._point(NOWHERE, NOWHERE, NOWHERE, NOWHERE)
        results, found = (Suggestion * count)(), ctypes.c_int()
        preference = self._own("MatmulPreference")
        limit = abi.HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, c_int64(self._workspace_bytes)
        self._set("MatmulPreference", preference, *limit)
        self._lt.call(
            "hipblasLtMatmulAlgoGetHeuristic",
            *(self._lt.handle, self._desc, self._a, self._b, self._c, self._c, preference),
            *(count, results, byref(found)),
        )
        return [x.algo for x in results[: max(0, found.value)] if not x.state]

    def pinned(self, index: int) -> Algo | None:
        """Returns a solution if it fits the problem and workspace, which a launch won't check."""
        if index not in self._pinned:
            algo = self._lt.algo_of(index)
            self._pinned[index] = algo if algo is not None and self._fits(algo) else None
        return self._pinned[index]

    def launch(self, algo: Algo, call: Arguments) -> None:
        self._point(call.bias, call.scale_a, call.scale_b, call.scale_c)
        alpha, beta = self._scalars(call.alpha, call.beta)
        self._lt.call(
            "hipblasLtMatmul",
            *(self._lt.handle_for(call.stream), self._desc, alpha, call.a, self._a, call.b),
            *(self._b, beta, call.addend, self._c, call.c, self._c, byref(algo)),
            *(call.workspace, self._workspace_bytes, call.stream),
        )

    def _fits(self, algo: Algo) -> bool:
        self._point(NOWHERE, NOWHERE, NOWHERE, NOWHERE)
        (alpha, beta), needed = self._scalars(1, int(self._problem.accumulate)), ctypes.c_size_t()
        status = self._lt.functions["matmulIsAlgoSupported"](
            *(self._lt.handle, self._desc, alpha, self._a, self._b, beta, self._c, self._c),
            *(byref(algo), byref(needed)),
        )
        return not status and needed.value <= self._workspace_bytes

    def _scalars(self, *values: complex) -> list[Any]:
        return [scalar(value, self._problem.out_dtype.accumulator) for value in values]

    def _point(self, bias: int, scale_a: int, scale_b: int, scale_c: int) -> None:
        """Setting a scale, even to null, asks for the solutions that scale, so only FP8 does."""
        p = self._problem
        for used, attribute, address in (
            (p.epilogue.has_bias, abi.HIPBLASLT_MATMUL_DESC_BIAS_POINTER, bias),
            (p.dtype.is_fp8, abi.HIPBLASLT_MATMUL_DESC_A_SCALE_POINTER, scale_a),
            (p.dtype.is_fp8, abi.HIPBLASLT_MATMUL_DESC_B_SCALE_POINTER, scale_b),
            (p.out_dtype.is_fp8, abi.HIPBLASLT_MATMUL_DESC_D_SCALE_POINTER, scale_c),
        ):
            if used:
                self._describe(attribute, c_void_p(address))

    def _layout(self, matrix: Matrix, dtype: DType) -> c_void_p:
        layout = self._own(
            "MatrixLayout", _TYPES[dtype.storage], matrix.rows, matrix.cols, matrix.ld
        )
        for attribute, value in (
            (abi.HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT, c_int32(matrix.batch)),
            (abi.HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, c_int64(matrix.stride)),
        ):
            self._set("MatrixLayout", layout, attribute, value)
        return layout

    def _describe(self, attribute: int, value: Any) -> None:
        self._set("MatmulDesc", self._desc, attribute, value)

    def _own(self, kind: str, *arguments: int) -> c_void_p:
        made = self._lt.create(f"hipblasLt{kind}Create", *arguments)
        self._cleanup.callback(self._lt.functions[f"hipblasLt{kind}Destroy"], made)
        return made

    def _set(self, kind: str, target: c_void_p, attribute: int, value: Any) -> None:
        setter = f"hipblasLt{kind}SetAttribute"
        self._lt.call(setter, target, attribute, byref(value), ctypes.sizeof(value))


@cache
def _operator_delete() -> Any:
    """Returns the function that frees what a vector held. Like `free`, it takes null."""
    return driver.library(driver.HIPBLASLT)["_ZdlPv"]
