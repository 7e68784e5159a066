"""Runs plans through cuBLAS and cuBLASLt. `cublas.hpp` makes the same calls in C++."""

import ctypes
import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from nvmath.bindings import cublas
from nvmath.bindings import cublasLt as lt

from tuner.backends.cuda import algos, types
from tuner.backends.cuda.limits import exceeded_limit
from tuner.backends.cuda.loader import version_of
from tuner.backends.interface import Arguments
from tuner.backends.scalars import scalar
from tuner.core.errors import NoGpuError, PlanError, TunerError
from tuner.core.plans.plan import (
    NO_REDUCTION,
    REDUCE_IN_ACCUMULATOR,
    Classic,
    LibraryPlan,
    Lt,
    Pinned,
    Plan,
    Solution,
)
from tuner.core.plans.space import Algorithm
from tuner.core.problem import Matrix, Problem

_MAX_ALGO_IDS = 256
_ALIGNED = 256
_WITH_SCALE_MODES, _WITH_QUERIES_FOR_STREAMS = (12, 9), (13, 5, 1)  # the first versions
# These change what the library runs, so they are part of the target.
_SWITCHES = (
    "NVIDIA_TF32_OVERRIDE",
    "CUBLAS_EMULATE_SINGLE_PRECISION",
    "CUBLAS_EMULATE_DOUBLE_PRECISION",
    "CUBLAS_EMULATION_STRATEGY",
    "CUBLAS_FIXEDPOINT_EMULATION_MANTISSA_BIT_COUNT",
    "CUBLAS_BATCH_INVARIANCE_FLAGS",
)


class Cublas:
    default_id = -1

    def __init__(self, path: Path, architecture: int, stream: int, lean: bool = False) -> None:
        """The stream is a non-blocking one of our own, on which nothing is launched here."""
        self.path, self.architecture = path, architecture
        switches = (f"{name}={value}" for name in _SWITCHES if (value := os.environ.get(name)))
        self.version = " + ".join([version_of(path), *switches])
        self.release = tuple(map(int, version_of(path).split(".")))
        self.autotune_id = 999 if self.release >= (13,) else None
        self.check, self.suggest = lt.matmul_algo_check, lt.matmul_algo_get_heuristic
        if self.release >= _WITH_QUERIES_FOR_STREAMS:
            # Up to 13.6.0, a query that names no stream spoils the capture of a blocking one.
            self.check = partial(lt.matmul_algo_check_for_stream, stream=stream)
            self.suggest = partial(lt.matmul_algo_get_heuristic_for_stream, stream=stream)
        # A handle holds its stream and workspace between calls, so threads take turns.
        self.lock = threading.Lock()
        self._last_use: tuple[bool, int, int, int] | None = None
        try:
            self.lt_handle = lt.create()
            self._handles = {} if lean else {False: cublas.create()}
        except (lt.cuBLASLtError, cublas.cuBLASError) as error:
            raise NoGpuError(f"cuBLAS cannot start: {error}; is the GPU's memory full?") from error

    def bind(self, problem: Problem, workspace_bytes: int) -> "CublasGemm":
        if problem.dtype.is_fnuz:  # cuBLAS has no name for these types
            raise TunerError(exceeded_limit(problem, self.architecture))
        # 12.8 takes any scale mode without complaint, so only the version tells.
        if problem.is_quantised and self.release < _WITH_SCALE_MODES:
            raise PlanError("scales by channel or block need cuBLAS 12.9")
        return CublasGemm(self, problem, workspace_bytes)

    def open_stream(self, stream: int) -> None:
        """The handles serve every stream."""

    def handle(self, algo: int, stream: int, workspace: int, workspace_bytes: int) -> Any:
        """Autotuning remembers its findings in the handle, so it gets one of its own."""
        autotunes = algo == self.autotune_id
        if (use := (autotunes, stream, workspace, workspace_bytes)) != self._last_use:
            self._last_use = None
            if autotunes not in self._handles:
                self._handles[autotunes] = cublas.create()
            cublas.set_stream(self._handles[autotunes], stream)  # which resets the workspace
            cublas.set_workspace(self._handles[autotunes], workspace, workspace_bytes)
            self._last_use = use
        return self._handles[autotunes]


class CublasGemm:
    def __init__(self, blas: Cublas, problem: Problem, workspace_bytes: int) -> None:
        p = self._problem = problem
        self._blas = blas
        self._workspace_bytes = workspace_bytes
        self._a_type, self._b_type = types.data_type(p.a_dtype), types.data_type(p.dtype)
        self._compute, scale = types.compute_type(p), types.data_type(p.out_dtype.accumulator)
        addend, self._out = types.data_type(p.addend_dtype), types.data_type(p.out_dtype)
        self._types = self._compute, scale, self._a_type, self._b_type, addend, self._out
        self._accumulator, self._is_classic = p.out_dtype.accumulator, p.is_classic
        self._takes_addend, self._has_scales = not p.out_dtype.is_fp8, p.a_dtype.is_fp8
        self._ops = types.OPS[p.transa], types.OPS[p.transb]
        self._algos: dict[Lt, Any] = {}
        self._drafts: dict[int, tuple[Any, Lt]] = {}
        self._defaults: dict[int, Lt] = {}
        self._pointers: dict[str, int] = {}
        self._check_result = lt.MatmulHeuristicResult()

        self._cleanup = ExitStack()
        self._desc = lt.matmul_desc_create(self._compute, scale)
        self._cleanup.callback(lt.matmul_desc_destroy, self._desc)
        self._describe("TRANSA", ctypes.c_int32(types.OPS[p.transa]))
        self._describe("TRANSB", ctypes.c_int32(types.OPS[p.transb]))
        self._describe("EPILOGUE", ctypes.c_uint32(types.EPILOGUES[p.epilogue]))
        if p.epilogue.has_bias:
            self._describe("BIAS_DATA_TYPE", ctypes.c_int32(types.data_type(p.bias_dtype)))
        self._assume_bias(_ALIGNED)
        if p.is_quantised:
            self._describe_scales()
        self._a, self._b = self._layout(p.a, self._a_type), self._layout(p.b, self._b_type)
        self._c, self._d = self._layout(p.c, addend), self._layout(p.c, self._out)
        self._description = blas.lt_handle, self._desc, self._a, self._b, self._c, self._d

    def close(self) -> None:
        self._cleanup.close()

    def launch(self, plan: LibraryPlan, call: Arguments) -> None:
        scalars = scalar(call.alpha, self._accumulator), scalar(call.beta, self._accumulator)
        alpha, beta = ctypes.addressof(scalars[0]), ctypes.addressof(scalars[1])
        try:
            if isinstance(plan, Lt):
                self._matmul(plan, call, alpha, beta)
            elif isinstance(plan, Solution):
                raise PlanError("it is a plan for ROCm")
            elif self._is_classic:
                algo = plan.algo if isinstance(plan, Classic) else self._blas.default_id
                with self._blas.lock:
                    self._gemm_ex(algo, call, alpha, beta)
            elif isinstance(plan, Classic):
                raise PlanError("cublasGemmEx has no epilogues, residual or FP8")
            else:
                self._matmul(self._default(call.alignment), call, alpha, beta)
        except (lt.cuBLASLtError, cublas.cuBLASError) as error:
            raise PlanError(f"cuBLAS returned {error}") from error

    def limits(self) -> str | None:
        return exceeded_limit(self._problem, self._blas.architecture)

    def classic_ids(self) -> Sequence[int]:
        return range(99, 116)

    def solutions(self, count: int) -> list[Plan]:
        return []

    def algorithms(self) -> list[Algorithm]:
        algorithms = []
        for algo_id in lt.matmul_algo_get_ids(self._blas.lt_handle, *self._types, _MAX_ALGO_IDS):
            with suppress(lt.cuBLASLtError):
                algorithms.append(algos.algorithm_of(self._blank(algo_id), int(algo_id)))
        return algorithms

    def accepts(self, plan: Pinned) -> bool:
        if not isinstance(plan, Lt):
            return False
        # A search asks thousands of times about plans that differ little, so one draft is edited.
        result = self._check_result
        try:
            draft, now = self._drafts.pop(plan.algo, None) or (self._blank(plan.algo), None)
            algos.configure(draft, plan, now)
            self._drafts[plan.algo] = draft, plan
            self._blas.check(*self._description, draft, result)
        except lt.cuBLASLtError:
            return False
        return bool(result.state == 0 and result.workspace_size <= self._workspace_bytes)

    def heuristics(self, count: int) -> list[Plan]:
        return [*self._suggest(count, REDUCE_IN_ACCUMULATOR, _ALIGNED)]

    def unsplit(self, alignment: int) -> Lt | None:
        plans = self._suggest(8, NO_REDUCTION, alignment)
        return next((plan for plan in plans if plan.split_k in (0, 1)), None)

    def alignment(self, plan: LibraryPlan) -> int:
        return algos.alignment_of(self._algo(plan)) if isinstance(plan, Lt) else 1

    def describe(self, plan: LibraryPlan) -> str:
        if isinstance(plan, Lt):
            return algos.describe(plan)
        return f"classic id {plan.algo}" if isinstance(plan, Classic) else "default"

    def _default(self, alignment: int) -> Lt:
        """Pointers that suit the plan which tuning checked get that plan."""
        if (
            16 <= alignment < _ALIGNED
            and self.alignment(suggested := self._default(_ALIGNED)) <= alignment
        ):
            return suggested
        if alignment not in self._defaults:
            if not (plans := self._suggest(1, REDUCE_IN_ACCUMULATOR, alignment)):
                pointers = f" on pointers aligned to {alignment} bytes" if alignment < 16 else ""
                raise PlanError(f"cuBLASLt has no plan for it{pointers}")
            self._defaults[alignment] = plans[0]
        return self._defaults[alignment]

    def _matmul(self, plan: Lt, call: Arguments, alpha: int, beta: int) -> None:
        self._point("BIAS_POINTER", call.bias)
        if self._has_scales:
            self._point("A_SCALE_POINTER", call.scale_a)
            self._point("B_SCALE_POINTER", call.scale_b)
            self._point("D_SCALE_POINTER", call.scale_c)
        # The library refuses a C that is the output but has another type, even where beta is 0.
        addend = call.addend if self._takes_addend else 0
        lt.matmul(
            *(self._blas.lt_handle, self._desc, alpha, call.a, self._a, call.b, self._b, beta),
            *(addend, self._c, call.c, self._d, self._algo(plan)),
            *(call.workspace, self._workspace_bytes, call.stream),
        )

    def _gemm_ex(self, algo: int, call: Arguments, alpha: int, beta: int) -> None:
        p = self._problem
        handle = self._blas.handle(algo, call.stream, call.workspace, self._workspace_bytes)
        transa, transb = self._ops
        # Written out, since joining tuples would take a microsecond.
        # fmt: off
        if p.batch == 1:
            cublas.gemm_ex(
                handle, transa, transb, p.m, p.n, p.k, alpha, call.a, self._a_type, p.lda,
                call.b, self._b_type, p.ldb, beta, call.c, self._out, p.ldc, self._compute, algo,
            )
        else:
            cublas.gemm_strided_batched_ex(
                handle, transa, transb, p.m, p.n, p.k, alpha,
                call.a, self._a_type, p.lda, p.stride_a, call.b, self._b_type, p.ldb, p.stride_b,
                beta, call.c, self._out, p.ldc, p.stride_c, p.batch, self._compute, algo,
            )
        # fmt: on

    def _describe(self, attribute: str, value: Any) -> None:
        _set(lt.matmul_desc_set_attribute, self._desc, lt.MatmulDescAttribute[attribute], value)

    def _describe_scales(self) -> None:
        for operand, mode in zip("AB", types.SCALE_MODES[self._problem.quantization], strict=True):
            self._describe(f"{operand}_SCALE_MODE", ctypes.c_int32(mode))
            self._point(f"{operand}_SCALE_POINTER", _ALIGNED)

    def _point(self, attribute: str, address: int) -> None:
        if self._pointers.get(attribute, 0) != address:
            self._describe(attribute, ctypes.c_void_p(address))
            self._pointers[attribute] = address

    def _assume_bias(self, alignment: int) -> None:
        """Checks and heuristics read the bias's alignment from its address, and nothing else."""
        self._point("BIAS_POINTER", alignment if self._problem.epilogue.has_bias else 0)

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
        # An output that is wider than the inputs is still aligned to its own numbers.
        of_output = max(alignment, self._problem.out_dtype.size)
        self._assume_bias(of_output)
        wishes = {
            "MAX_WORKSPACE_BYTES": ctypes.c_uint64(self._workspace_bytes),
            "REDUCTION_SCHEME_MASK": ctypes.c_uint32(reductions),
            **{f"MIN_ALIGNMENT_{x}_BYTES": ctypes.c_uint32(alignment) for x in "AB"},
            **{f"MIN_ALIGNMENT_{x}_BYTES": ctypes.c_uint32(of_output) for x in "CD"},
        }
        results, found = lt.MatmulHeuristicResult(count), ctypes.c_int()
        preference = lt.matmul_preference_create()
        try:
            for which, value in wishes.items():
                attribute = lt.MatmulPreferenceAttribute[which]
                _set(lt.matmul_preference_set_attribute, preference, attribute, value)
            self._blas.suggest(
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
        if (algo := self._algos.get(plan)) is None:
            algo = self._blank(plan.algo)
            algos.configure(algo, plan)
            self._algos[plan] = algo
        return algo

    def _blank(self, algo_id: int) -> Any:
        algo = lt.MatmulAlgo()
        lt.matmul_algo_init(self._blas.lt_handle, *self._types, algo_id, algo)
        return algo


def _set(setter: Any, target: int, attribute: int, value: Any) -> None:
    setter(target, attribute, ctypes.addressof(value), ctypes.sizeof(value))
