"""What the kernels call each format, and the files that define it."""

from tuner.core.problem import Problem

PACK_BYTES = 16
_SCALE_TYPES = {32: "float", 16: "u16", 8: "u8"}


def scale_type(p: Problem) -> str:
    return _SCALE_TYPES[p.quantization.scale_dtype(p.dtype).bits]


def tokens_format(p: Problem, pitch: int = 0) -> str:
    return fp8_tokens(p, pitch) if p.dtype.is_fp8 else "Dense"


def fp8_tokens(p: Problem, pitch: int) -> str:
    rows, depth = p.quantization.token_grid
    return f"Fp8<{rows}, {depth}, {pitch}>" if pitch else f"Fp8<{rows}, {depth}>"


def format_headers(p: Problem) -> tuple[str, ...]:
    return (p.quantization.header,) if p.is_quantised else ()


def is_decodable(p: Problem) -> bool:
    return p.dtype.is_half or p.is_quantised
