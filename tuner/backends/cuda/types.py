"""How cuBLAS spells a problem's types, transposes and epilogue."""

from typing import Any

from nvmath.bindings import cublas
from nvmath.bindings import cublasLt as lt

from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.problem import Problem
from tuner.formats.fp8 import FP8_BLOCK, FP8_CHANNEL

OPS = {"N": cublas.Operation.N, "T": cublas.Operation.T, "C": cublas.Operation.C}
EPILOGUES = {
    Epilogue.NONE: lt.Epilogue.DEFAULT,
    Epilogue.BIAS: lt.Epilogue.BIAS,
    Epilogue.RELU: lt.Epilogue.RELU,
    Epilogue.GELU: lt.Epilogue.GELU,
    Epilogue.BIAS_RELU: lt.Epilogue.RELU_BIAS,
    Epilogue.BIAS_GELU: lt.Epilogue.GELU_BIAS,
}
# For A and for B.
SCALE_MODES: dict[str, tuple[int, int]] = {
    FP8_CHANNEL: (lt.MatmulMatrixScale.OUTER_VEC_32F,) * 2,
    FP8_BLOCK: (lt.MatmulMatrixScale.BLK128x128_32F, lt.MatmulMatrixScale.VEC128_32F),
}
# Values of cudaDataType_t.
_DATA_TYPES = {
    DType.FP32: 0,
    DType.FP64: 1,
    DType.FP16: 2,
    DType.INT8: 3,
    DType.COMPLEX64: 4,
    DType.COMPLEX128: 5,
    DType.INT32: 10,
    DType.BF16: 14,
    DType.FP8_E4M3: 28,
    DType.FP8_E5M2: 29,
}
_COMPUTE_TYPES = {
    DType.TF32: cublas.ComputeType.COMPUTE_32F_FAST_TF32,
    DType.FP64: cublas.ComputeType.COMPUTE_64F,
    DType.COMPLEX128: cublas.ComputeType.COMPUTE_64F,
    DType.INT32: cublas.ComputeType.COMPUTE_32I,
}


def data_type(dtype: DType) -> int:
    return _DATA_TYPES[dtype.storage]


def compute_type(problem: Problem) -> Any:
    return _COMPUTE_TYPES.get(problem.out_dtype, cublas.ComputeType.COMPUTE_32F)
