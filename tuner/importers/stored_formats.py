"""The format of a quantised matrix: one of ours, or what keeps it from being one."""

import re
from typing import NamedTuple

from tuner.core.weight_format import UNQUANTISED, WeightFormat
from tuner.formats import configured_format
from tuner.formats.fp8 import FP8_BLOCK, FP8_CHANNEL
from tuner.formats.int8 import INT8_CHANNEL
from tuner.formats.nvfp4 import NVFP4
from tuner.packing.int4 import GROUP_SIZES


class StoredFormat(NamedTuple):
    quantization: WeightFormat = UNQUANTISED
    quantize_inputs: bool = False  # the checkpoint expects x in its weights' type
    obstacle: str = ""  # what keeps it from being one of ours, if that can be named
    bits: float = 0  # of a stored weight, or 0 if the checkpoint does not say
    source: str = ""  # as `pack` is told it, where the names of the tensors do not tell

    @property
    def is_ours(self) -> bool:
        return self.quantization != UNQUANTISED

    @property
    def input_multiple(self) -> int:
        """A matrix's inputs can be cut only at multiples of this."""
        return max(self.quantization.weight_grid.depth, self.quantization.k_multiple)

    def for_inputs(self, in_features: int) -> "StoredFormat":
        """Only FP8's blocks may be partial."""
        if in_features % (multiple := self.quantization.k_multiple):
            return other(f"{in_features} inputs, not a multiple of {multiple}", self.bits)
        return self


def other(obstacle: str, bits: object) -> StoredFormat:
    """Returns a format that no layer can have. `bits` may be a name, such as W4A16 or NVFP4."""
    if isinstance(bits, str) and (named := re.search(r"(?:^W|FP|INT)(\d)(?!\d)", bits.upper())):
        bits = int(named[1])
    width = bits if isinstance(bits, int | float) and 0 < bits <= 32 else 0
    return StoredFormat(obstacle=obstacle[:120], bits=width)


def fp8_by_channel(quantize_inputs: bool) -> StoredFormat:
    """This serves one scale for a whole matrix too, since `pack` repeats it."""
    return StoredFormat(FP8_CHANNEL, quantize_inputs, bits=8)


def fp8_by_block(size: object, quantize_inputs: bool) -> StoredFormat:
    if size in ([128, 128], "128x128"):
        return StoredFormat(FP8_BLOCK, quantize_inputs, bits=8)
    sides = " x ".join(map(str, size)) if isinstance(size, list) else size
    return other(f"FP8 in blocks of {sides}", 8)


def int8_by_channel(quantize_inputs: bool) -> StoredFormat:
    return StoredFormat(INT8_CHANNEL, quantize_inputs, bits=8)


def nvfp4(group_size: object = None) -> StoredFormat:
    if group_size in (None, NVFP4.weight_grid.depth):
        return StoredFormat(NVFP4, bits=4)
    return other(f"NVFP4 in groups of {group_size}", 4)


def int4(group_size: object, zero_points: bool) -> StoredFormat:
    """Checkpoints give a group size of -1 for the whole channel."""
    for known in GROUP_SIZES:
        if group_size == (-1 if known == "channel" else known):
            found = configured_format("int4", known, zero_points)
            return StoredFormat(found, bits=4, source="compressed-tensors")
    return other(f"groups of {group_size}", 4)
