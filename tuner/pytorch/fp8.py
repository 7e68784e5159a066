"""FP8 layers keep their own weight, and their scales become fp32."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from tuner.core.errors import InputError
from tuner.core.weight_format import WeightFormat
from tuner.formats import fp8
from tuner.packing.arrays import check_together
from tuner.packing.packed import Packed
from tuner.pytorch import compressed, fp8_scales
from tuner.pytorch.holder import Held, Holder
from tuner.pytorch.layers import PLAIN

# The classes that transformers builds, and what each calls its scales.
_CLASSES = {
    "FP8Linear": "weight_scale_inv",
    "CompressedTensorsFP8Linear": "weight_scale",
    "FbgemmFp8Linear": "weight_scale",
}


def holder_of(layer: Any, will_be_widened: bool) -> Holder | str | None:
    """Or else why the layer stays as it is; None if it is not in FP8."""
    if getattr(layer._parameters.get("weight"), "dtype", None) is not torch.float8_e4m3fn:
        return None
    kind = type(layer)
    is_own = kind.__module__.startswith("transformers.") and "forward" not in vars(layer)
    if is_own and kind.__name__ in _CLASSES:
        return Fp8Holder(_CLASSES[kind.__name__])
    if compressed.is_plain_product(layer) and layer.quantization_scheme.weights.symmetric:
        # The library widens a weight to the type of its scales, so those must then keep theirs.
        return Fp8Holder("weight_scale", converts=not will_be_widened)
    return "it is not a kind of FP8 layer that is known, or has a forward of its own"


def may_round_x(layer: Any) -> bool:
    """FBGEMM caps a token's scale as it rounds x, and so clips outliers. Our rounding does not."""
    return not hasattr(layer, "input_scale_ub") and compressed.may_round_x(layer)


@dataclass(frozen=True)
class Fp8Holder(Holder):
    name: str  # of the scales
    converts: bool = True  # the scales to fp32 at the switch, and not at each call

    def pack(self, layer: Any) -> Packed:
        scales = layer._parameters.get(self.name)
        if type(scales) not in PLAIN:
            raise InputError("its scales are sharded or computed")
        is_row = type(layer).__name__ == "CompressedTensorsFP8Linear"
        check_together({"weight": layer.weight, self.name: scales})
        return fp8.pack(layer.weight, self.name, scales.t() if is_row else scales)

    def hold(self, layer: Any, packed: Packed) -> None:
        fp8_scales.hold(layer, self.name, packed.scales.shape, self.converts)

    def held(self, layer: Any) -> Held | None:
        weight = layer._parameters.get("weight")
        weight = layer.weight if weight is None else weight
        # A cast leaves a compressed weight without its scales.
        if weight.dtype is torch.float8_e4m3fn or compressed.is_compressed(layer):
            return weight, fp8_scales.current(layer, self.name), None
        if compressed.was_decompressed(layer):
            return None
        # The layer's own forward would drop the scales, which is wrong after a cast.
        raise InputError(f"an FP8 layer's weight has become {weight.dtype}; do not cast the model")

    def plain_state(self, state: dict[str, Any]) -> dict[str, Any]:
        return fp8_scales.plain_state(state)

    def load(self, layer: Any, plain_load: Callable[[], None]) -> None:
        with fp8_scales.loading(layer):
            plain_load()

    def widened(self, quantization: WeightFormat, weight: Any, scales: Any, zeros: Any) -> Any:
        return widened(quantization, weight, scales, zeros)


def widened(quantization: WeightFormat, weight: Any, scales: Any, zeros: Any) -> Any:
    count = math.prod(quantization.weight_grid.shape(*weight.shape))
    return quantization.dequantise(weight, fp8_scales.in_fp32(scales, count))
