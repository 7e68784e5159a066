"""Lists and runs rocBLAS's solutions. `rocblas.hpp` makes the same calls in C++."""

import ctypes
import threading

from tuner.backends.interface import Arguments
from tuner.backends.rocm import abi, driver
from tuner.backends.scalars import scalar
from tuner.core.dtypes import DType
from tuner.core.errors import PlanError
from tuner.core.problem import Problem

DEFAULT_INDEX = 0
# An address for arguments that must not be null, and are never read.
NOWHERE = 256
_OPS = {
    "N": abi.rocblas_operation_none,
    "T": abi.rocblas_operation_transpose,
    "C": abi.rocblas_operation_conjugate_transpose,
}
_TYPES = {
    DType.FP16: abi.rocblas_datatype_f16_r,
    DType.BF16: abi.rocblas_datatype_bf16_r,
    DType.FP32: abi.rocblas_datatype_f32_r,
    DType.FP64: abi.rocblas_datatype_f64_r,
    DType.INT8: abi.rocblas_datatype_i8_r,
    DType.INT32: abi.rocblas_datatype_i32_r,
    DType.COMPLEX64: abi.rocblas_datatype_f32_c,
    DType.COMPLEX128: abi.rocblas_datatype_f64_c,
}


class Rocblas:
    def __init__(self) -> None:
        self._functions = abi.functions(driver.ROCBLAS, abi.ROCBLAS_FUNCTIONS)
        self._lock = threading.Lock()  # a handle holds its workspace and math mode between calls
        self._handles: dict[int, ctypes.c_void_p] = {}
        text = ctypes.create_string_buffer(256)
        self._call("rocblas_get_version_string", text, len(text))
        self.version = text.value.decode().rstrip(".")  # it ends in the commit, if that is known

    def handle_for(self, stream: int) -> ctypes.c_void_p:
        """Each stream has its own, since it may hold a hipBLASLt handle, which cannot be shared."""
        with self._lock:
            if stream not in self._handles:
                handle = ctypes.c_void_p()
                self._call("rocblas_create_handle", ctypes.byref(handle))
                self._call("rocblas_set_stream", handle, stream)
                self._call("rocblas_set_atomics_mode", handle, abi.rocblas_atomics_not_allowed)
                self._handles[stream] = handle
            return self._handles[stream]

    def indices(self, p: Problem, workspace_bytes: int, stream: int) -> list[int]:
        """Returns the default's index, and then every solution's. It may raise `PlanError`."""
        call = Arguments(NOWHERE, NOWHERE, NOWHERE, 1, int(p.accumulate), NOWHERE, stream)
        count = ctypes.c_int()

        def ask(array: object) -> None:
            tail = abi.rocblas_gemm_algo_solution_index, abi.rocblas_gemm_flags_none
            self._gemm(
                "_get_solutions", p, call, workspace_bytes, *tail, array, ctypes.byref(count)
            )

        ask(None)
        found = (ctypes.c_int * max(0, count.value))()
        if found:
            ask(found)
        # Negative indices are real, zeros are padding, and the order differs from run to run.
        return [DEFAULT_INDEX, *sorted(set(found) - {DEFAULT_INDEX})]

    def launch(self, p: Problem, index: int, call: Arguments, workspace_bytes: int) -> None:
        pinned = index != DEFAULT_INDEX
        algo = abi.rocblas_gemm_algo_solution_index if pinned else abi.rocblas_gemm_algo_standard
        self._gemm("", p, call, workspace_bytes, algo, index, abi.rocblas_gemm_flags_none)

    def _gemm(
        self, suffix: str, p: Problem, call: Arguments, workspace_bytes: int, *tail: object
    ) -> None:
        strided, accumulator = p.batch > 1, p.out_dtype.accumulator

        def matrix(address: int, dtype: DType, ld: int, stride: int) -> tuple[int, ...]:
            return address, _TYPES[dtype.storage], ld, *([stride] if strided else [])

        a, b = (
            matrix(call.a, p.dtype, p.lda, p.stride_a),
            matrix(call.b, p.dtype, p.ldb, p.stride_b),
        )
        c = matrix(call.c, p.out_dtype, p.ldc, p.stride_c)
        alpha, beta = scalar(call.alpha, accumulator), scalar(call.beta, accumulator)
        math = abi.rocblas_xf32_xdl_math_op if p.dtype is DType.TF32 else abi.rocblas_default_math
        # Given no workspace it would allocate one, so it is given a byte, in which nothing fits.
        workspace = (call.workspace, workspace_bytes) if workspace_bytes else (NOWHERE, 1)
        handle = self.handle_for(call.stream)
        with self._lock:
            self._call("rocblas_set_workspace", handle, *workspace)
            self._call("rocblas_set_math_mode", handle, math)
            self._call(
                f"rocblas_gemm{'_strided_batched' if strided else ''}_ex{suffix}",
                *(handle, _OPS[p.transa], _OPS[p.transb], p.m, p.n, p.k, alpha, *a, *b, beta),
                *(*c, *c, *([p.batch] if strided else []), _TYPES[accumulator], *tail),
            )

    def _call(self, name: str, *arguments: object) -> None:
        if status := self._functions[name](*arguments):
            words = self._functions["rocblas_status_to_string"](status).decode()
            raise PlanError(f"{name} returned {words}")
