"""The 4-bit floats of MXFP4 and NVFP4."""

from typing import Any

from tuner.packing import nibbles
from tuner.packing.arrays import library_of

MAGNITUDES = 0, 0.5, 1, 1.5, 2, 3, 4, 6
# The types under which checkpoints store two of them in a byte.
PAIR_TYPES = "uint8", "int8", "float4_e2m1fn_x2"


def our_weight(stored: Any, out: int, in_: int) -> Any:
    """Checkpoints have a row for each output, and the low nibble first."""
    pairs = stored.view(library_of(stored).uint8)
    return nibbles.pack_rows(pairs, out, in_, lambda rows: nibbles.split(pairs[rows]))


def times(weight: Any, factors: Any) -> Any:
    """Returns a packed matrix's numbers, each times its group's factor, from PyTorch tensors."""
    values = factors.new_tensor([*MAGNITUDES, *(-x for x in MAGNITUDES)])
    return (values[nibbles.in_groups(weight, factors).int()] * factors[..., None]).flatten(1)
