"""What the kernels call each format, and the files that define it."""

from tuner.core.problem import Problem

PACK_BYTES = 16
_SCALE_TYPES = {32: "float", 16: "u16", 8: "u8"}


def scale_type(p: Problem) -> str:
    return _SCALE_TYPES[p.quantization.scale_dtype(p.dtype).bits * p.quantization.scales_at_once]


def tokens_format(p: Problem, pitch: int = 0) -> str:
    return byte_tokens(p, pitch) if p.has_rounded_x else "Dense"


def byte_tokens(p: Problem, pitch: int) -> str:
    kind, (rows, depth, _) = p.quantization.rounded_type, p.quantization.token_grid
    return f"{kind}<{rows}, {depth}, {pitch}>" if pitch else f"{kind}<{rows}, {depth}>"


def format_headers(p: Problem) -> tuple[str, ...]:
    return (p.quantization.header,) if p.is_quantised else ()


def is_decodable(p: Problem) -> bool:
    return p.dtype.is_half or p.is_quantised
