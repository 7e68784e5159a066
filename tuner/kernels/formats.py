"""What the kernels call each format, and the files that define it."""

from collections.abc import Iterable

from tuner.core.problem import Problem
from tuner.core.quantization import Grid

FP8_ARCHITECTURE = 89  # from which on a card can round to FP8, and multiply it
PACK_BYTES = 16
_FOR_FP8 = "fp8", "scaled_weights"


def fp8_format(grid: Grid, pitch: int = 0) -> str:
    return f"Fp8<{grid.rows}, {grid.depth}{f', {pitch}' * bool(pitch)}>"


def weights_format(p: Problem) -> str:
    return fp8_format(p.quantization.weight_grid) if p.is_quantised else "Dense"


def tokens_format(p: Problem, pitch: int = 0) -> str:
    return fp8_format(p.quantization.token_grid, pitch) if p.dtype.is_fp8 else "Dense"


def needed(templates: Iterable[str], p: Problem) -> tuple[str, ...]:
    """Without the formats that a problem does not have."""
    return tuple(x for x in templates if p.is_quantised or x not in _FOR_FP8)


def is_decodable(p: Problem) -> bool:
    return p.dtype.is_half or p.is_quantised
