"""MXFP4: 4-bit floats, in groups of 32 that share an exponent."""

from typing import Any

from tuner.core.dtypes import DType
from tuner.core.errors import InputError
from tuner.core.weight_format import Grid, WeightFormat
from tuner.packing import compressed, e2m1
from tuner.packing.arrays import copied, described, library_of, type_of
from tuner.packing.packed import CheckpointForm, Packed

_BLOCK, _EXPONENT_BIAS, _NAN = 32, 127, 255
_DEEPSEEK = "weight", "scale"


class Mxfp4(WeightFormat):
    dtype, weight_grid, k_multiple = DType.FP4_E2M1, Grid(1, _BLOCK), _BLOCK
    scales_weights, header, device_type = True, "formats/mxfp4.cuh", "Mxfp4"
    widened_as = "Mxfp4"

    def scale_dtype(self, x: DType) -> DType:
        return DType.UINT8

    def dequantise(self, weight: Any, scales: Any, zero_points: Any = None) -> Any:
        factors = (scales.float() - _EXPONENT_BIAS).exp2()
        return e2m1.times(weight, factors)

    def requantise(self, matrix: Any) -> tuple[Any, Any] | None:
        torch = library_of(matrix)
        values = matrix.float().contiguous().unflatten(1, (-1, _BLOCK))
        magnitudes = values.new_tensor(e2m1.MAGNITUDES)
        largest = values.abs().amax(-1, keepdim=True)
        # The scale that brings the largest to 4 or 6 keeps the others among the format's values.
        exponents = ((largest.where(largest > 0, 4).view(torch.int32) >> 23) - 2).clamp(min=1)
        scaled = values.abs() / (exponents << 23).view(torch.float32)
        codes = torch.bucketize(scaled, magnitudes[:-1])
        if not torch.equal(magnitudes[codes], scaled):
            return None
        codes = codes.byte() | values.signbit().byte() << 3
        packed = pack(codes[..., 0::2] | codes[..., 1::2] << 4, exponents[..., 0].byte())
        return packed.weight, packed.scales


MXFP4 = Mxfp4("mxfp4")


def pack(blocks: Any, scales: Any, names: tuple[str, str] = ("blocks", "scales")) -> Packed:
    shape = tuple(blocks.shape)
    is_matrix = len(shape) > 1 and shape[2:] in ((), (_BLOCK // 2,)) and 0 not in shape
    if type_of(blocks) not in e2m1.PAIR_TYPES or not is_matrix:
        wanted = f"uint8 [out, in / 32, 16] or [out, in / 2], not {described(blocks)}"
        raise InputError(f"{names[0]} must be {wanted}")
    out, in_ = shape[0], shape[1] * (_BLOCK if shape[2:] else 2)
    grid = MXFP4.weight_grid.shape(out, in_)
    if type_of(scales) not in ("uint8", "float8_e8m0fnu") or tuple(scales.shape) != grid:
        wanted = f"uint8 [out, in / 32], which is {list(grid)}, not {described(scales)}"
        other = "; NVFP4 needs its global scale too" if type_of(scales) == "float8_e4m3fn" else ""
        raise InputError(f"{names[1]} must be {wanted}{other}")
    own = copied(scales.view(library_of(scales).uint8))
    if (own == _NAN).any():
        raise InputError(f"{names[1]} holds {_NAN}, which is a NaN")
    return Packed(MXFP4.word, e2m1.our_weight(blocks, out, in_), own)


def _pack_compressed(weight_packed: Any, weight_scale: Any, **others: Any) -> Packed:
    if others.keys() - {"weight_shape"}:
        raise InputError("a uint8 weight_packed is MXFP4, which has no zero points or g_idx")
    return pack(weight_packed, weight_scale, compressed.NEEDED)


FORMATS = [MXFP4]
FORMS = [
    CheckpointForm(
        "compressed-tensors",
        _pack_compressed,
        compressed.NEEDED,
        compressed.OPTIONAL,
        lambda weight_packed, **_: type_of(weight_packed) == "uint8",
    ),
    CheckpointForm("mxfp4", pack, ("blocks", "scales")),
    CheckpointForm("mxfp4", lambda weight, scale: pack(weight, scale, _DEEPSEEK), _DEEPSEEK),
]
