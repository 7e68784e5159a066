"""FP8 weights keep a checkpoint's own layout. Only their scales change, to fp32."""

from typing import Any

from tuner.core.dtypes import SPELLINGS
from tuner.core.errors import InputError
from tuner.core.quantization import Quantization
from tuner.packing.arrays import row_major, type_of
from tuner.packing.packed import Packed

_NAN = 0x7F
# An exponent alone, which is what `scale_fmt: ue8m0` stores.
_SCALE_TYPES = "float32", "bfloat16", "float16", "float64", "float8_e8m0fnu"


def pack(weight: Any, name: str, scales: Any) -> Packed:
    """The scales' shape tells the format. One for the whole matrix is repeated for each channel."""
    kind, shape = type_of(weight), tuple(weight.shape)
    if SPELLINGS.get(kind) is not Quantization.FP8_BLOCK.dtype or len(shape) != 2 or 0 in shape:
        raise InputError(f"weight must be float8_e4m3fn [out, in], not {kind} {list(shape)}")
    if (kind := type_of(scales)) not in _SCALE_TYPES:
        raise InputError(f"{name} must be one of {', '.join(_SCALE_TYPES)}, not {kind}")
    quantization = _format_of(shape, name, tuple(scales.shape))
    grid = quantization.weight_grid.shape(*shape)

    weight = row_major(weight)
    if hasattr(weight, "data_ptr"):
        import torch

        scales = scales.detach().float()
        bits, own = weight.view(torch.uint8), scales.new_empty(grid)
    else:
        scales = scales.astype("float32")
        bits, own = weight.view("uint8"), scales.ravel()[:1].repeat(grid[0] * grid[1]).reshape(grid)
    own[...] = scales.reshape(-1, grid[1])
    # A kernel that widens to bf16 would read it as 480.
    if ((bits & _NAN) == _NAN).any():
        raise InputError("weight holds a NaN, so the checkpoint is damaged or is not e4m3fn")
    if not (abs(own) < float("inf")).all():
        raise InputError(f"{name} holds a NaN or an infinity")
    return Packed(quantization.value, weight, own)


def _format_of(weight: tuple[int, ...], name: str, shape: tuple[int, ...]) -> Quantization:
    rows, (down, across) = weight[0], Quantization.FP8_BLOCK.weight_grid.shape(*weight)
    # The second is ModelOpt's.
    if shape in ((down, across), (down, 1, across, 1)):
        return Quantization.FP8_BLOCK
    if shape in ((rows, 1), (rows,), (1, 1), (1,), ()):
        return Quantization.FP8_CHANNEL
    raise InputError(
        f"for a weight of {list(weight)}, {name} must be [{rows}, 1] by channel, "
        f"[{down}, {across}] by blocks of 128 x 128, or one number; it is {list(shape)}"
    )
