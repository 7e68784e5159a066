"""NVFP4: 4-bit floats, an e4m3 scale for each 16, and an fp32 scale for the whole matrix.

Here each row has that last scale, after its others. So matrices can be joined or stacked by their
rows, and each keeps its own.
"""

from typing import Any

from tuner.core.dtypes import DType
from tuner.core.errors import InputError
from tuner.core.weight_format import Grid, WeightFormat
from tuner.packing import e2m1, nibbles
from tuner.packing.arrays import copied, described, empty, library_of, type_of
from tuner.packing.packed import CheckpointForm, Packed
from tuner.packing.scales import in_fp32, is_by_row

_GROUP, _NAN = 16, 0x7F
# No model has a weight beyond fp16's range, and 6 x 448 is the most that the first two parts give.
_LARGEST_WEIGHT, _LARGEST_CODES = 65504, 6 * 448


class Nvfp4(WeightFormat):
    dtype, weight_grid, k_multiple = DType.FP4_E2M1, Grid(1, _GROUP, tail=4), nibbles.PACKED_RUN
    scales_weights, header, device_type = True, "formats/nvfp4.cuh", "Nvfp4"
    scales_at_once = 2

    def scale_dtype(self, x: DType) -> DType:
        return DType.UINT8

    def dequantise(self, weight: Any, scales: Any, zero_points: Any = None) -> Any:
        torch, tail = library_of(scales), self.weight_grid.tail
        of_rows = copied(scales[:, -tail:]).flatten().view(torch.float32)[:, None]
        return e2m1.times(weight, scales[:, :-tail].view(torch.float8_e4m3fn).float()) * of_rows


NVFP4 = Nvfp4("nvfp4")


def _pack(weight: Any, scales: Any, overall: Any, names: tuple[str, ...], divides: bool) -> Packed:
    if type_of(weight) not in e2m1.PAIR_TYPES or len(weight.shape) != 2 or 0 in weight.shape:
        raise InputError(f"{names[0]} must be uint8 [out, in / 2], not {described(weight)}")
    library, out, in_ = library_of(weight), weight.shape[0], 2 * weight.shape[1]
    numbers = e2m1.our_weight(weight, out, in_)
    groups = in_ // _GROUP
    if type_of(scales) not in ("float8_e4m3fn", "uint8") or tuple(scales.shape) != (out, groups):
        wanted = f"float8_e4m3fn [out, in / 16], which is {[out, groups]}, not {described(scales)}"
        raise InputError(f"{names[1]} must be {wanted}")
    own = empty(weight, NVFP4.weight_grid.shape(out, in_), library.uint8)
    own[:, :groups] = scales.view(library.uint8)
    # The kernels take these scales to have no sign, as Blackwell's tensor cores do.
    if (own[:, :groups] >= _NAN).any():
        raise InputError(f"{names[1]} holds a NaN or a negative number, which NVFP4 cannot have")
    own[:, groups:] = _row_scales(names[2], overall, out, divides).view(library.uint8)
    return Packed(NVFP4.word, numbers, own)


def _row_scales(name: str, overall: Any, out: int, divides: bool) -> Any:
    if not is_by_row(tuple(overall.shape), out):
        wanted = f"one number, or one for each of {out} rows, not {list(overall.shape)}"
        raise InputError(f"{name} must be {wanted}; pack joined matrices apart, or repeat theirs")
    scales = in_fp32(name, overall, (out, 1))
    if divides and not (scales != 0).all():
        raise InputError(f"{name} holds 0, and the weights are divided by it")
    scales = 1 / scales if divides else scales
    if (largest := _LARGEST_CODES * float(abs(scales).max())) > _LARGEST_WEIGHT:
        raise InputError(
            f"{name} allows weights of up to {largest:.3g}, which no model has. ModelOpt "
            "multiplies by its weight_scale_2, and compressed-tensors divides by its "
            "weight_global_scale"
        )
    return scales


def _form(source: str, names: tuple[str, str, str], divides: bool) -> CheckpointForm:
    def read(**tensors: Any) -> Packed:
        weight, scales, overall = (tensors[x] for x in names)
        return _pack(weight, scales, overall, names, divides)

    return CheckpointForm(source, read, names, ("weight_shape",))


FORMATS = [NVFP4]
FORMS = [
    _form("modelopt", ("weight", "weight_scale", "weight_scale_2"), divides=False),
    _form(
        "compressed-tensors", ("weight_packed", "weight_scale", "weight_global_scale"), divides=True
    ),
]
