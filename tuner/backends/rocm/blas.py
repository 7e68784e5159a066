"""Runs each plan through rocBLAS or hipBLASLt, whichever it belongs to."""

import ctypes
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from tuner.backends.interface import Arguments
from tuner.backends.rocm import abi, driver, limits
from tuner.backends.rocm.hipblaslt import HipblasLt, Matmul
from tuner.backends.rocm.rocblas import DEFAULT_INDEX, Rocblas
from tuner.core.errors import PlanError, TunerError
from tuner.core.plans.plan import DEFAULT, Classic, LibraryPlan, Lt, Pinned, Plan, Solution
from tuner.core.plans.space import Algorithm
from tuner.core.problem import Problem

# These change what an index means, so they are part of the target. A path is not, as it moves.
_SWITCH = "ROCBLAS_USE_HIPBLASLT"
_KERNEL_FOLDERS = "ROCBLAS_TENSILE_LIBPATH", "HIPBLASLT_TENSILE_LIBPATH"


class RocmBlas:
    default_id = DEFAULT_INDEX
    autotune_id: int | None = None

    def __init__(self, path: Path, architecture: str, stream: int) -> None:
        self.path, self.architecture, self.stream = path, architecture, stream
        self._hip = abi.functions(driver.HIP, abi.HIP_FUNCTIONS)
        self.rocblas, self.lt = Rocblas(), HipblasLt(stream)
        parts = [self.rocblas.version, f"hipBLASLt {self.lt.version}"]
        if _SWITCH in os.environ:
            parts.append(f"{_SWITCH}={int(os.environ[_SWITCH].startswith('1'))}")
        self.version = " + ".join([*parts, *(x for x in _KERNEL_FOLDERS if x in os.environ)])

    def bind(self, problem: Problem, workspace_bytes: int) -> "RocmGemm":
        return RocmGemm(self, problem, workspace_bytes)

    def open_stream(self, stream: int) -> None:
        """Makes both handles now: they allocate, which in a capture would end the process."""
        state = ctypes.c_int()
        status = self._hip["hipStreamIsCapturing"](stream, ctypes.byref(state))
        if status or state.value != abi.hipStreamCaptureStatusNone:
            raise TunerError("on ROCm a stream's first call must come before any capture begins")
        self.rocblas.handle_for(stream)
        self.lt.handle_for(stream)


class RocmGemm:
    def __init__(self, blas: RocmBlas, problem: Problem, workspace_bytes: int) -> None:
        self._blas, self._problem, self._workspace_bytes = blas, problem, workspace_bytes

    def close(self) -> None:
        """A recording may launch through it again, so its descriptors last as long as it does."""

    def launch(self, plan: LibraryPlan, call: Arguments) -> None:
        p = self._problem
        if isinstance(plan, Solution):
            if (algo := self._matmul.pinned(plan.algo)) is None:
                raise PlanError("hipBLASLt does not offer it for this problem and workspace")
            self._matmul.launch(algo, call)
        elif plan == DEFAULT and not p.is_classic:
            self._matmul.launch(self._default, call)
        elif isinstance(plan, Lt) or not p.is_classic:
            raise PlanError("rocBLAS cannot run this plan")
        else:
            index = plan.algo if isinstance(plan, Classic) else DEFAULT_INDEX
            self._blas.rocblas.launch(p, index, call, self._workspace_bytes)

    def limits(self) -> str | None:
        return limits.exceeded_limit(self._problem, self._blas.architecture)

    def classic_ids(self) -> Sequence[int]:
        if not self._problem.is_classic:
            return []
        try:
            return self._blas.rocblas.indices(
                self._problem, self._workspace_bytes, self._blas.stream
            )
        except PlanError:
            return [DEFAULT_INDEX]

    def algorithms(self) -> list[Algorithm]:
        return []

    def solutions(self, count: int) -> list[Plan]:
        try:
            indices = map(self._blas.lt.index_of, self._matmul.suggestions(count))
        except PlanError:
            return []
        plans = (Solution(algo=index) for index in dict.fromkeys(indices) if index >= 0)
        return [plan for plan in plans if self.accepts(plan)]

    heuristics = solutions

    def accepts(self, plan: Pinned) -> bool:
        with suppress(PlanError):
            return isinstance(plan, Solution) and self._matmul.pinned(plan.algo) is not None
        return False

    def unsplit(self, alignment: int) -> Lt | None:
        """Neither library says how a solution treats K."""
        return None

    def alignment(self, plan: LibraryPlan) -> int:
        """Neither library says what a solution needs, so it gets what it was checked with."""
        return 256

    def describe(self, plan: LibraryPlan) -> str:
        if isinstance(plan, Classic):
            return f"rocBLAS solution {plan.algo}"
        return f"hipBLASLt solution {plan.algo}" if isinstance(plan, Solution) else "default"

    @cached_property
    def _matmul(self) -> Matmul:
        if reason := limits.beyond_hipblaslt(self._problem, self._blas.architecture):
            raise PlanError(reason)
        return Matmul(self._blas.lt, self._problem, self._workspace_bytes)

    @cached_property
    def _default(self) -> abi.hipblasLtMatmulAlgo_t:
        if not (algos := self._matmul.suggestions(1)):
            raise PlanError("hipBLASLt has no solution for it")
        return algos[0]
