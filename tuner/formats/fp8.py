"""FP8 weights keep a checkpoint's own layout. Only their scales change, to fp32."""

from typing import Any

from tuner.core.dtypes import SPELLINGS, DType
from tuner.core.errors import InputError
from tuner.core.weight_format import Grid, WeightFormat
from tuner.packing import nibbles
from tuner.packing.arrays import described, library_of, row_major, type_of
from tuner.packing.packed import CheckpointForm, Packed
from tuner.packing.scales import in_fp32, is_by_row


class Fp8ByChannel(WeightFormat):
    dtype, header, device_type = DType.FP8_E4M3, "formats/fp8.cuh", "Fp8<1, 0>"
    rounded_type = "Fp8"


class Fp8ByBlock(Fp8ByChannel):
    weight_grid, device_type, token_multiple = Grid(128, 128), "Fp8<128, 128>", 4


FP8_CHANNEL: WeightFormat = Fp8ByChannel("fp8_channel")
FP8_BLOCK: WeightFormat = Fp8ByBlock("fp8_block")
FORMATS = [FP8_CHANNEL, FP8_BLOCK]

_NAN = 0x7F
# No model has a weight beyond fp16's range. GPTQModel stores 448 / amax as `weight_scale_inv` and
# divides by it, so under that name a lower limit catches every matrix with an amax below 49.
_LARGEST_WEIGHT = {"weight_scale": 65504, "scale": 65504, "weight_scale_inv": 4096}
_OTHER_FORMATS = {
    "uint8": "; NVFP4 needs its global scale too",
    "int8": '; int8 is read as "compressed-tensors", and pairs of 4-bit floats as "mxfp4"',
}


def pack(weight: Any, name: str, scales: Any) -> Packed:
    """The scales' shape tells the format. One for the whole matrix is repeated for each channel."""
    kind, shape = type_of(weight), tuple(weight.shape)
    if SPELLINGS.get(kind) is not DType.FP8_E4M3 or len(shape) != 2 or 0 in shape:
        other = _OTHER_FORMATS.get(kind, "")
        raise InputError(f"weight must be float8_e4m3fn [out, in], not {described(weight)}{other}")
    quantization = _format_of(shape, name, tuple(scales.shape))
    own, weight = in_fp32(name, scales, quantization.weight_grid.shape(*shape)), row_major(weight)
    _check_values(weight.view(library_of(weight).uint8), name, own)
    return Packed(quantization.word, weight, own)


def _check_values(bits: Any, name: str, scales: Any) -> None:
    """The weight is read in pieces, so that the check takes little memory."""
    step = max(1, nibbles.PIECE // bits.shape[1])
    code = max(int((bits[row : row + step] & _NAN).max()) for row in range(0, len(bits), step))
    # A kernel that widens to bf16 would read it as 480.
    if code == _NAN:
        raise InputError("weight holds a NaN, so the checkpoint is damaged or is not e4m3fn")
    largest = _value_of(code) * float(abs(scales).max())
    if largest > _LARGEST_WEIGHT[name]:
        raise InputError(
            f"multiplying by {name} gives weights of up to {largest:.3g}, which no model has. If "
            f"its quantiser divides by it, as GPTQModel does, give weight_scale=1 / {name}"
        )


def _value_of(code: int) -> float:
    """An e4m3 number with no sign has four bits of exponent, and then three of fraction."""
    exponent, fraction = divmod(code, 8)
    return (8 + fraction) * 2.0 ** (exponent - 10) if exponent else fraction * 2.0**-9


def _format_of(weight: tuple[int, ...], name: str, shape: tuple[int, ...]) -> WeightFormat:
    rows, (down, across) = weight[0], FP8_BLOCK.weight_grid.shape(*weight)
    # The second is ModelOpt's.
    if shape in ((down, across), (down, 1, across, 1)):
        return FP8_BLOCK
    if is_by_row(shape, rows):
        return FP8_CHANNEL
    raise InputError(
        f"for a weight of {list(weight)}, {name} must be [{rows}, 1] by channel, "
        f"[{down}, {across}] by blocks of 128 x 128, or one number; it is {list(shape)}"
    )


def _form(source: str, name: str) -> CheckpointForm:
    return CheckpointForm(source, lambda **x: pack(x["weight"], name, x[name]), ("weight", name))


FORMS = [
    _form("fp8", "weight_scale_inv"),
    _form("fp8", "scale"),  # as DeepSeek-V4 names it
    *(_form(x, "weight_scale") for x in ("fp8", "compressed-tensors", "fbgemm_fp8", "modelopt")),
]
