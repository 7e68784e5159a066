"""FP8 layers keep their own weight and scales, and gain a copy of the scales in fp32."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from tuner.core.quantization import Quantization
from tuner.packing import fp8
from tuner.packing.arrays import check_together
from tuner.packing.packed import Packed
from tuner.pytorch import compressed
from tuner.pytorch.holder import Held, Holder

# The classes that transformers builds, and what each calls its scales.
_CLASSES = {
    "FP8Linear": "weight_scale_inv",
    "CompressedTensorsFP8Linear": "weight_scale",
    "FbgemmFp8Linear": "weight_scale",
}


def holder_of(layer: Any) -> Holder | str | None:
    """Or else why the layer stays as it is; None if it is not in FP8."""
    if getattr(layer._parameters.get("weight"), "dtype", None) is not torch.float8_e4m3fn:
        return None
    kind = type(layer)
    is_own = kind.__module__.startswith("transformers.") and "forward" not in vars(layer)
    if is_own and kind.__name__ in _CLASSES:
        return Fp8Holder(_CLASSES[kind.__name__])
    if compressed.is_plain_product(layer) and layer.quantization_scheme.weights.symmetric:
        return Fp8Holder("weight_scale")
    return "it is not a kind of FP8 layer that is known, or has a forward of its own"


@dataclass(frozen=True)
class Fp8Holder(Holder):
    name: str  # of the scales

    def pack(self, layer: Any) -> Packed:
        scales = getattr(layer, self.name)
        is_row = type(layer).__name__ == "CompressedTensorsFP8Linear"
        check_together({"weight": layer.weight, self.name: scales})
        return fp8.pack(layer.weight, self.name, scales.t() if is_row else scales)

    def hold(self, layer: Any, packed: Packed) -> None:
        vars(layer)["_fp32_scales"] = packed.scales

    def held(self, layer: Any) -> Held | None:
        weight = layer._parameters["weight"]
        # A cast leaves a compressed weight without its scales.
        if weight.dtype is torch.float8_e4m3fn or compressed.is_compressed(layer):
            return weight, layer._fp32_scales, None
        return None

    def plain_state(self, state: dict[str, Any]) -> dict[str, Any]:
        return {key: x for key, x in state.items() if key != "_fp32_scales"}

    def load(self, layer: Any, plain_load: Callable[[], None]) -> None:
        plain_load()
        with torch.inference_mode():
            layer._fp32_scales.copy_(self.pack(layer).scales)

    def widened(self, quantization: Quantization, weight: Any, scales: Any, zeros: Any) -> Any:
        return widened(quantization, weight, scales, zeros)


def widened(quantization: Quantization, weight: Any, scales: Any, zeros: Any) -> Any:
    (rows, depth), (out, in_) = quantization.weight_grid, weight.shape
    each = scales.repeat_interleave(rows, 0).repeat_interleave(depth or 1, 1)[:out, :in_]
    return weight.float() * each
