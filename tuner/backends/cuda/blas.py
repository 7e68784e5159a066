"""Runs plans through cuBLAS and cuBLASLt. `templates/cublas.hpp` makes the same calls in C++."""

import ctypes
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from nvmath.bindings import cublas
from nvmath.bindings import cublasLt as lt

from tuner.backends.cuda import algos
from tuner.backends.cuda.loader import version_of
from tuner.backends.interface import Arguments
from tuner.dtypes import DType
from tuner.errors import PlanError
from tuner.plan import NO_REDUCTION, REDUCE_IN_ACCUMULATOR, Classic, LibraryPlan, Lt, Plan
from tuner.problem import Matrix, Problem
from tuner.space import Family

# Values of cudaDataType_t.
_DATA_TYPES = {DType.FP32: 0, DType.FP64: 1, DType.FP16: 2, DType.BF16: 14}
_COMPUTE_TYPES = {
    DType.TF32: cublas.ComputeType.COMPUTE_32F_FAST_TF32,
    DType.FP64: cublas.ComputeType.COMPUTE_64F,
}
_OPS = {"N": cublas.Operation.N, "T": cublas.Operation.T}
_MAX_ALGO_IDS = 256


class Cublas:
    classic_ids: Sequence[int] = range(99, 116)
    default_id = -1

    def __init__(self, path: Path) -> None:
        self.path = path
        self.version = version_of(path)
        self.autotune_id = 999 if int(self.version.split(".")[0]) >= 13 else None
        self.lt_handle = lt.create()
        # A handle holds its stream and workspace between calls, so threads take turns.
        self.lock = threading.Lock()
        self._handles = {False: cublas.create()}

    def bind(self, problem: Problem, workspace_bytes: int) -> "CublasGemm":
        return CublasGemm(self, problem, workspace_bytes)

    def handle(self, algo: int) -> Any:
        """Autotuning remembers its findings in the handle, so it gets one of its own."""
        autotunes = algo == self.autotune_id
        if autotunes not in self._handles:
            self._handles[autotunes] = cublas.create()
        return self._handles[autotunes]


class CublasGemm:
    def __init__(self, blas: Cublas, problem: Problem, workspace_bytes: int) -> None:
        p = self._problem = problem
        self._blas = blas
        self._workspace_bytes = workspace_bytes
        self._in, self._out = _DATA_TYPES[p.dtype.storage], _DATA_TYPES[p.out_dtype.storage]
        self._compute = _COMPUTE_TYPES.get(p.dtype, cublas.ComputeType.COMPUTE_32F)
        self._scale = _DATA_TYPES[p.dtype.accumulator]
        self._scalar = ctypes.c_double if p.dtype is DType.FP64 else ctypes.c_float
        self._types = self._compute, self._scale, self._in, self._in, self._out, self._out
        self._algos: dict[Lt, Any] = {}
        self._drafts: dict[int, tuple[Any, Lt]] = {}
        self._check_result = lt.MatmulHeuristicResult()

        self._cleanup = ExitStack()
        self._desc = lt.matmul_desc_create(self._compute, self._scale)
        self._cleanup.callback(lt.matmul_desc_destroy, self._desc)
        for which, op in (("TRANSA", p.transa), ("TRANSB", p.transb)):
            value = ctypes.c_int32(_OPS[op])
            _set(lt.matmul_desc_set_attribute, self._desc, lt.MatmulDescAttribute[which], value)
        self._a, self._b = self._layout(p.a, self._in), self._layout(p.b, self._in)
        self._c = self._layout(p.c, self._out)
        self._description = blas.lt_handle, self._desc, self._a, self._b, self._c, self._c

    def close(self) -> None:
        self._cleanup.close()

    def launch(self, plan: LibraryPlan, call: Arguments) -> None:
        scalars = self._scalar(call.alpha), self._scalar(call.beta)
        alpha, beta = map(ctypes.addressof, scalars)
        try:
            if isinstance(plan, Lt):
                self._matmul(plan, call, alpha, beta)
            else:
                algo = plan.algo if isinstance(plan, Classic) else self._blas.default_id
                with self._blas.lock:
                    self._gemm_ex(algo, call, alpha, beta)
        except (lt.cuBLASLtError, cublas.cuBLASError) as error:
            raise PlanError(f"cuBLAS returned {error}") from error

    def families(self) -> list[Family]:
        families = []
        for algo_id in lt.matmul_algo_get_ids(self._blas.lt_handle, *self._types, _MAX_ALGO_IDS):
            with suppress(lt.cuBLASLtError):
                families.append(algos.family_of(self._blank(algo_id), int(algo_id)))
        return families

    def accepts(self, plan: Lt) -> bool:
        # A search asks thousands of times about plans that differ little, so one draft is edited.
        result = self._check_result
        try:
            draft, now = self._drafts.pop(plan.algo, None) or (self._blank(plan.algo), None)
            algos.configure(draft, plan, now)
            self._drafts[plan.algo] = draft, plan
            lt.matmul_algo_check(*self._description, draft, result)
        except lt.cuBLASLtError:
            return False
        return bool(result.state == 0 and result.workspace_size <= self._workspace_bytes)

    def heuristics(self, count: int) -> list[Plan]:
        return [*self._suggest(count, REDUCE_IN_ACCUMULATOR, alignment=256)]

    def unsplit(self, alignment: int) -> Lt | None:
        plans = self._suggest(8, NO_REDUCTION, alignment)
        return next((plan for plan in plans if plan.split_k in (0, 1)), None)

    def alignment(self, plan: Lt) -> int:
        return algos.alignment_of(self._algo(plan))

    def describe(self, plan: LibraryPlan) -> str:
        if isinstance(plan, Lt):
            return algos.describe(plan)
        return f"classic id {plan.algo}" if isinstance(plan, Classic) else "default"

    def _matmul(self, plan: Lt, call: Arguments, alpha: int, beta: int) -> None:
        lt.matmul(
            *(self._blas.lt_handle, self._desc, alpha, call.a, self._a, call.b, self._b, beta),
            *(call.c, self._c, call.c, self._c, self._algo(plan)),
            *(call.workspace, self._workspace_bytes, call.stream),
        )

    def _gemm_ex(self, algo: int, call: Arguments, alpha: int, beta: int) -> None:
        p, handle = self._problem, self._blas.handle(algo)
        cublas.set_stream(handle, call.stream)  # resets the workspace, so it goes first
        cublas.set_workspace(handle, call.workspace, self._workspace_bytes)
        head = handle, _OPS[p.transa], _OPS[p.transb], p.m, p.n, p.k, alpha
        a, b, c = (call.a, self._in, p.lda), (call.b, self._in, p.ldb), (call.c, self._out, p.ldc)
        if p.batch == 1:
            cublas.gemm_ex(*head, *a, *b, beta, *c, self._compute, algo)
        else:
            cublas.gemm_strided_batched_ex(
                *(*head, *a, p.stride_a, *b, p.stride_b, beta, *c, p.stride_c),
                *(p.batch, self._compute, algo),
            )

    def _layout(self, matrix: Matrix, data_type: int) -> int:
        layout: int = lt.matrix_layout_create(data_type, matrix.rows, matrix.cols, matrix.ld)
        self._cleanup.callback(lt.matrix_layout_destroy, layout)
        for which, value in (
            ("BATCH_COUNT", ctypes.c_int32(matrix.batch)),
            ("STRIDED_BATCH_OFFSET", ctypes.c_int64(matrix.stride)),
        ):
            _set(lt.matrix_layout_set_attribute, layout, lt.MatrixLayoutAttribute[which], value)
        return layout

    def _suggest(self, count: int, reductions: int, alignment: int) -> list[Lt]:
        wishes = {
            "MAX_WORKSPACE_BYTES": ctypes.c_uint64(self._workspace_bytes),
            "REDUCTION_SCHEME_MASK": ctypes.c_uint32(reductions),
            **{f"MIN_ALIGNMENT_{x}_BYTES": ctypes.c_uint32(alignment) for x in "ABCD"},
        }
        results, found = lt.MatmulHeuristicResult(count), ctypes.c_int()
        preference = lt.matmul_preference_create()
        try:
            for which, value in wishes.items():
                attribute = lt.MatmulPreferenceAttribute[which]
                _set(lt.matmul_preference_set_attribute, preference, attribute, value)
            lt.matmul_algo_get_heuristic(
                *self._description, preference, count, results.ptr, ctypes.addressof(found)
            )
        except lt.cuBLASLtError:
            return []
        finally:
            lt.matmul_preference_destroy(preference)
        # A result starts with its algorithm.
        size = lt.matmul_heuristic_result_dtype.itemsize
        addresses = (results.ptr + i * size for i in range(found.value))
        return [algos.plan_of(lt.MatmulAlgo.from_ptr(address)) for address in addresses]

    def _algo(self, plan: Lt) -> Any:
        if plan not in self._algos:
            algo = self._blank(plan.algo)
            algos.configure(algo, plan)
            self._algos[plan] = algo
        return self._algos[plan]

    def _blank(self, algo_id: int) -> Any:
        algo = lt.MatmulAlgo()
        lt.matmul_algo_init(self._blas.lt_handle, *self._types, algo_id, algo)
        return algo


def _set(setter: Any, target: int, attribute: int, value: Any) -> None:
    setter(target, attribute, ctypes.addressof(value), ctypes.sizeof(value))
