"""What the kernels call each format, and the files that define it."""

from tuner.core.dtypes import DType
from tuner.core.problem import Problem
from tuner.core.quantization import Grid, Quantization

FP8_ARCHITECTURE = 89  # from which on a card can round to FP8, and multiply it
PACK_BYTES = 16
_SCALE_TYPES = {32: "float", 16: "u16", 8: "u8"}


def fp8_format(grid: Grid, pitch: int = 0) -> str:
    return f"Fp8<{grid.rows}, {grid.depth}{f', {pitch}' * bool(pitch)}>"


def weights_format(p: Problem) -> str:
    format_ = p.quantization
    if format_.dtype is DType.INT4:
        return f"Int4<{format_.weight_grid.depth}, {str(format_.zero_points).lower()}>"
    if format_ is Quantization.MXFP4:
        return "Mxfp4"
    return fp8_format(format_.weight_grid) if format_.is_fp8 else "Dense"


def scale_type(p: Problem) -> str:
    return _SCALE_TYPES[p.quantization.scale_dtype(p.dtype).bits]


def tokens_format(p: Problem, pitch: int = 0) -> str:
    return fp8_format(p.quantization.token_grid, pitch) if p.dtype.is_fp8 else "Dense"


def format_headers(p: Problem) -> tuple[str, ...]:
    if not p.is_quantised:
        return ()
    return ("formats/fp8.cuh" if p.quantization.is_fp8 else "formats/four_bits.cuh",)


def is_decodable(p: Problem) -> bool:
    return p.dtype.is_half or p.is_quantised
