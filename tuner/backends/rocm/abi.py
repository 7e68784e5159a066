"""All that ctypes assumes of HIP, rocBLAS and hipBLASLt, under the names in AMD's headers.

`tests/rocm/test_abi.py` compiles each constant, structure and signature here against those.
"""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from ctypes import c_int, c_int64, c_size_t, c_void_p
from typing import Any

from tuner.backends.rocm import driver

hipStreamCaptureStatusNone = 0
hipStreamCaptureModeRelaxed = 2

rocblas_operation_none = HIPBLAS_OP_N = 111
rocblas_operation_transpose = HIPBLAS_OP_T = 112
rocblas_operation_conjugate_transpose = 113

rocblas_datatype_f16_r = 150
rocblas_datatype_f32_r = 151
rocblas_datatype_f64_r = 152
rocblas_datatype_f32_c = 154
rocblas_datatype_f64_c = 155
rocblas_datatype_i8_r = 160
rocblas_datatype_i32_r = 162
rocblas_datatype_bf16_r = 168
rocblas_gemm_algo_standard = 0
rocblas_gemm_algo_solution_index = 1
rocblas_gemm_flags_none = 0
rocblas_default_math = 0
rocblas_xf32_xdl_math_op = 1
rocblas_atomics_not_allowed = 0

HIP_R_32F = 0
HIP_R_64F = 1
HIP_R_16F = 2
HIP_R_8I = 3
HIP_R_32I = 10
HIP_R_16BF = 14
HIP_R_8F_E4M3 = 28
HIP_R_8F_E5M2 = 29
HIP_R_8F_E4M3_FNUZ = 1000
HIP_R_8F_E5M2_FNUZ = 1001
HIPBLAS_COMPUTE_32F = 2
HIPBLAS_COMPUTE_32F_FAST_TF32 = 6
HIPBLAS_COMPUTE_64F = 7
HIPBLAS_COMPUTE_32I = 9

HIPBLASLT_EPILOGUE_DEFAULT = 1
HIPBLASLT_EPILOGUE_RELU = 2
HIPBLASLT_EPILOGUE_BIAS = 4
HIPBLASLT_EPILOGUE_RELU_BIAS = 6
HIPBLASLT_EPILOGUE_GELU = 32
HIPBLASLT_EPILOGUE_GELU_BIAS = 36
HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT = 0
HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET = 1
HIPBLASLT_MATMUL_DESC_TRANSA = 0
HIPBLASLT_MATMUL_DESC_TRANSB = 1
HIPBLASLT_MATMUL_DESC_EPILOGUE = 2
HIPBLASLT_MATMUL_DESC_BIAS_POINTER = 3
HIPBLASLT_MATMUL_DESC_BIAS_DATA_TYPE = 4
HIPBLASLT_MATMUL_DESC_A_SCALE_POINTER = 5
HIPBLASLT_MATMUL_DESC_B_SCALE_POINTER = 6
HIPBLASLT_MATMUL_DESC_D_SCALE_POINTER = 8
HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES = 1


class hipblasLtMatmulAlgo_t(ctypes.Structure):
    _fields_ = (("data", ctypes.c_uint8 * 16), ("max_workspace_bytes", c_size_t))


class hipblasLtMatmulHeuristicResult_t(ctypes.Structure):
    _fields_ = (
        ("algo", hipblasLtMatmulAlgo_t),
        ("workspaceSize", c_size_t),
        ("state", c_int),
        ("wavesCount", ctypes.c_float),
        ("reserved", c_int * 4),
    )


class Vector(ctypes.Structure):
    """A `std::vector`, as addresses."""

    _fields_ = (("begin", c_size_t), ("end", c_size_t), ("capacity", c_size_t))


_P = c_void_p
_MATRIX, _BATCHES = (_P, c_int, c_int), (_P, c_int, c_int, c_int64)  # address, type, ld, stride
_HEAD = (_P, *[c_int] * 5, _P)  # handle, transposes, m, n, k, alpha
_GEMM = (*_HEAD, *_MATRIX * 2, _P, *_MATRIX * 2, c_int, c_int)
_STRIDED = (*_HEAD, *_BATCHES * 2, _P, *_BATCHES * 2, c_int, c_int, c_int)
_SETTER = _P, c_int, _P, c_size_t

# The parameters of each function. All return an int, but for those in `RETURN_TEXT`.
HIP_FUNCTIONS: Mapping[str, Sequence[Any]] = {
    "hipStreamIsCapturing": (_P, _P),
    "hipThreadExchangeStreamCaptureMode": (_P,),
}
ROCBLAS_FUNCTIONS: Mapping[str, Sequence[Any]] = {
    "rocblas_create_handle": (_P,),
    "rocblas_set_stream": (_P, _P),
    "rocblas_set_workspace": (_P, _P, c_size_t),
    "rocblas_set_math_mode": (_P, c_int),
    "rocblas_set_atomics_mode": (_P, c_int),
    "rocblas_get_version_string": (_P, c_size_t),
    "rocblas_status_to_string": (c_int,),
    "rocblas_gemm_ex": (*_GEMM, c_int, c_int),
    "rocblas_gemm_strided_batched_ex": (*_STRIDED, c_int, c_int),
    "rocblas_gemm_ex_get_solutions": (*_GEMM, c_int, _P, _P),
    "rocblas_gemm_strided_batched_ex_get_solutions": (*_STRIDED, c_int, _P, _P),
}
HIPBLASLT_FUNCTIONS: Mapping[str, Sequence[Any]] = {
    "hipblasLtCreate": (_P,),
    "hipblasLtGetVersion": (_P, _P),
    "hipblasLtGetGitRevision": (_P, _P),
    "hipblasLtMatrixLayoutCreate": (_P, c_int, c_int64, c_int64, c_int64),
    "hipblasLtMatrixLayoutSetAttribute": _SETTER,
    "hipblasLtMatrixLayoutDestroy": (_P,),
    "hipblasLtMatmulDescCreate": (_P, c_int, c_int),
    "hipblasLtMatmulDescSetAttribute": _SETTER,
    "hipblasLtMatmulDescDestroy": (_P,),
    "hipblasLtMatmulPreferenceCreate": (_P,),
    "hipblasLtMatmulPreferenceSetAttribute": _SETTER,
    "hipblasLtMatmulPreferenceDestroy": (_P,),
    "hipblasLtMatmulAlgoGetHeuristic": (*[_P] * 7, c_int, _P, _P),
    "hipblasLtMatmul": (*[_P] * 14, c_size_t, _P),
    "getIndexFromAlgo": (_P,),
    "getAlgosFromIndex": (_P,) * 3,
    "matmulIsAlgoSupported": (_P,) * 10,
}
RETURN_TEXT = ("rocblas_status_to_string",)
# Only hipBLASLt's C++ interface knows of indices. Generated code calls these same functions.
_SYMBOLS = {
    "getIndexFromAlgo": "_ZN13hipblaslt_ext16getIndexFromAlgoER22_hipblasLtMatmulAlgo_t",
    "getAlgosFromIndex": "_ZN13hipblaslt_ext17getAlgosFromIndexEPvRSt6vectorIiSaIiEERS1_I33"
    "_hipblasLtMatmulHeuristicResult_tSaIS5_EE",
    "matmulIsAlgoSupported": "_ZN13hipblaslt_ext21matmulIsAlgoSupportedEPvP27hipblasLtMatmulDesc"
    "Opaque_tPKvP29hipblasLtMatrixLayoutOpaque_tS6_S4_S6_S6_R22_hipblasLtMatmulAlgo_tRm",
}

Functions = Mapping[str, Callable[..., Any]]


def functions(library_name: str, signatures: Mapping[str, Sequence[Any]]) -> Functions:
    """Raises `AttributeError`, which names the library and the symbol, if one is missing."""
    library, found = driver.library(library_name), {}
    for name, parameters in signatures.items():
        found[name] = function = library[_SYMBOLS.get(name, name)]
        function.argtypes = parameters
        function.restype = ctypes.c_char_p if name in RETURN_TEXT else c_int
    return found
