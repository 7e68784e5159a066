"""MXFP4 as checkpoints store it: a row for each output, and the low nibble first."""

from typing import Any

from tuner.core.errors import InputError
from tuner.core.quantization import Quantization
from tuner.packing import nibbles
from tuner.packing.arrays import copied, described, library_of, type_of
from tuner.packing.packed import Packed

_BLOCK = Quantization.MXFP4.weight_grid.depth
_NAN = 255


def pack(blocks: Any, scales: Any, names: tuple[str, str] = ("blocks", "scales")) -> Packed:
    shape = tuple(blocks.shape)
    is_matrix = len(shape) > 1 and shape[2:] in ((), (_BLOCK // 2,)) and 0 not in shape
    if type_of(blocks) != "uint8" or not is_matrix:
        wanted = f"uint8 [out, in / 32, 16] or [out, in / 2], not {described(blocks)}"
        raise InputError(f"{names[0]} must be {wanted}")
    out, in_ = shape[0], shape[1] * (_BLOCK if shape[2:] else 2)
    grid = Quantization.MXFP4.weight_grid.shape(out, in_)
    if type_of(scales) not in ("uint8", "float8_e8m0fnu") or tuple(scales.shape) != grid:
        wanted = f"uint8 [out, in / 32], which is {list(grid)}, not {described(scales)}"
        other = "; NVFP4 cannot be packed" * (type_of(scales) == "float8_e4m3fn")
        raise InputError(f"{names[1]} must be {wanted}{other}")
    own = copied(scales.view(library_of(scales).uint8))
    if (own == _NAN).any():
        raise InputError(f"{names[1]} holds {_NAN}, which is a NaN")
    weight = nibbles.pack_rows(blocks, out, in_, lambda rows: nibbles.split(blocks[rows]))
    return Packed("mxfp4", weight, own)
