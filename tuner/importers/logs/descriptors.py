"""Makes a problem of the descriptors in a traced call. It takes them in cuBLASLt's words."""

import re
from dataclasses import replace

from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.problem import Matrix, Problem, flip, parse_op
from tuner.core.problem_fields import Op
from tuner.core.weight_format import UNQUANTISED, WeightFormat
from tuner.formats.fp8 import FP8_BLOCK, FP8_CHANNEL
from tuner.importers.logs.logged_gemm import (
    LoggedGemm,
    about_bias,
    logged,
    logged_dtype,
    quantised,
    require,
)

Fields = dict[str, str]

ADDRESS = re.compile(r"=0[xX]\w+")
_EPILOGUES = {
    "EPILOGUE_DEFAULT": Epilogue.NONE,
    "EPILOGUE_BIAS": Epilogue.BIAS,
    "EPILOGUE_RELU": Epilogue.RELU,
    "EPILOGUE_GELU": Epilogue.GELU,
    "EPILOGUE_RELU_BIAS": Epilogue.BIAS_RELU,
    "EPILOGUE_GELU_BIAS": Epilogue.BIAS_GELU,
}
# cuBLASLt writes this one type as its number in `cudaDataType`.
_BIASES = {
    **{"0": DType.FP32, "1": DType.FP64, "2": DType.FP16, "14": DType.BF16},
    **{"R_32F": DType.FP32, "R_64F": DType.FP64, "R_16F": DType.FP16, "R_16BF": DType.BF16},
}
# By the modes of A, B, C and D.
_ONE = "SCALAR_32F"
_SCALE_MODES = {
    (_ONE, _ONE, _ONE, _ONE): UNQUANTISED,
    ("OUTER_VEC_32F", "OUTER_VEC_32F", _ONE, _ONE): FP8_CHANNEL,
    ("BLK128x128_32F", "VEC128_32F", _ONE, _ONE): FP8_BLOCK,
}
_COMPUTE = re.compile(r"COMPUTE_(32F|64F|32I|32F_FAST_TF32)(_PEDANTIC)?")
# Any other key changes what is computed, so a line that has one is not understood.
_LAYOUT_KEYS = {"type", "rows", "cols", "ld", "order", "batchCount", "stridedBatchOffset"}
_COMPUTE_KEYS = {
    *("computeType", "scaleType", "transa", "transb", "epilogue", "biasPointer", "biasDataType"),
    *("smCountTarget", "fastAccumulationFlag", "pointerMode"),
    *(f"{letter}Scale{what}" for letter in "abcd" for what in ("Pointer", "Mode")),
}


def fields_of(descriptor: str) -> Fields:
    return dict(re.findall(r"(\w+)=(\S*)", descriptor))


def traced(layouts: list[Fields], compute: Fields, adds: bool, apart: bool) -> LoggedGemm | str:
    """`layouts` are A's to D's. `adds` means that beta is not 0, and `apart` that C is not D."""
    a, b, c, d = layouts
    try:
        _check_compute(compute, adds)
        for key in (key for layout in (a, b, d) for key in layout):
            require(key in _LAYOUT_KEYS, key)
        p = quantised(_problem(a, b, d, compute, adds), _quantization(compute, d))
        if adds and apart:
            require(_lies_as(c, d), "a C of another type or layout than the output")
            is_linear = p.batch == 1 and p.transa != "C" and p.transb == "N" and p.lda == p.a.rows
            require(is_linear, "a C apart from the output, outside a linear layer,")
            p = replace(p, residual=True)
        return LoggedGemm(p, assumed=_assumed(p, compute))
    except KeyError as error:
        return f"the line lacks {error}"
    except ValueError as error:
        return str(error)


def _quantization(compute: Fields, d: Fields) -> WeightFormat:
    a, b, *rest = (compute.get(f"{x}ScaleMode", _ONE) for x in ("bacd" if _by_rows(d) else "abcd"))
    found = _SCALE_MODES.get((a, b, rest[0], rest[1]))
    require(found, f"scaling by {' and '.join(x for x in (a, b, *rest) if x != _ONE)}")
    return found or UNQUANTISED


def _check_compute(compute: Fields, adds: bool) -> None:
    require(_COMPUTE.fullmatch(compute["computeType"]), compute["computeType"])
    epilogue = compute.get("epilogue", "EPILOGUE_DEFAULT")
    require(epilogue in _EPILOGUES, epilogue)
    require("VECTOR" not in compute.get("pointerMode", ""), "an alpha for each row")
    # With a beta of zero C is not read, and nor is its scale.
    require(not adds or "cScalePointer" not in compute, "a scale on C, where beta is not 0,")
    for key in compute:
        require(key in _COMPUTE_KEYS, key)


def _assumed(p: Problem, compute: Fields) -> tuple[str, ...]:
    doubts = {
        "fast accumulation is dropped, as tuned FP8 plans sum in fp32 and may be slower": (
            p.dtype.is_fp8 and compute.get("fastAccumulationFlag", "0") != "0"
        ),
        "pedantic arithmetic is dropped": "PEDANTIC" in compute["computeType"],
        "beta lies in device memory, so the log may not have its value": (
            "DEVICE" in compute.get("pointerMode", "")
        ),
    }
    bias = compute.get("biasDataType")
    return *filter(doubts.get, doubts), *about_bias(p, bias and _BIASES.get(bias, "another type"))


def _problem(a: Fields, b: Fields, d: Fields, compute: Fields, adds: bool) -> Problem:
    def op(key: str, layout: Fields) -> Op:
        given = parse_op(compute.get(key, "N").removeprefix("OP_"))
        same = _by_rows(layout) == _by_rows(d)
        require(same or given != "C", "a conjugate in another order than the output")
        return given if same else flip(given)

    # A row-major product is the column-major one with its operands swapped.
    operands = [(a, op("transa", a)), (b, op("transb", b))]
    (a, transa), (b, transb) = operands[:: -1 if _by_rows(d) else 1]
    epilogue = _EPILOGUES[compute.get("epilogue", "EPILOGUE_DEFAULT")]
    require(not (_by_rows(d) and epilogue.has_bias), "a bias on a row-major output")
    left, right, out = map(_matrix, (a, b, d))
    dtype, weight_dtype = _dtype(b["type"]), _dtype(a["type"])
    if dtype is weight_dtype is DType.FP32 and "TF32" in compute["computeType"]:
        dtype = weight_dtype = DType.TF32
    return logged(
        *(out.rows, out.cols, left.cols if transa == "N" else left.rows, transa, transb),
        dtype=dtype,
        weight_dtype=weight_dtype,
        out_dtype=_dtype(d["type"]),
        batch=out.batch,
        lda=left.ld,
        ldb=right.ld,
        ldc=out.ld,
        stride_a=left.stride,
        stride_b=right.stride,
        stride_c=out.stride,
        accumulate=adds,
        epilogue=epilogue,
    )


def _lies_as(c: Fields, d: Fields) -> bool:
    columns_alike = _matrix(c).ld == _matrix(d).ld or _matrix(d).cols == 1
    return columns_alike and c["type"] == d["type"] and _by_rows(c) == _by_rows(d)


def _by_rows(layout: Fields) -> bool:
    order = layout.get("order", "ORDER_COL")
    require(order in ("ORDER_COL", "ORDER_ROW"), order)
    return order == "ORDER_ROW"


def _matrix(layout: Fields) -> Matrix:
    """Returns the matrix as it lies in memory, read as column-major."""
    sizes = (int(layout["rows"]), int(layout["cols"]))[:: -1 if _by_rows(layout) else 1]
    batches = int(layout.get("stridedBatchOffset", 0)), int(layout.get("batchCount", 1))
    return Matrix(sizes[0], sizes[1], int(layout["ld"]), *batches)


def _dtype(name: str) -> DType:
    return logged_dtype(name, f"hip_{name}" if name.endswith("FNUZ") else f"cuda_{name}")
