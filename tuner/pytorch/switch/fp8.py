"""Adapts FP8 linear modules, which keep their own weight. Their scales become fp32."""

from dataclasses import dataclass
from typing import Any

import torch

from tuner.core.errors import InputError
from tuner.formats import fp8
from tuner.packing.arrays import check_together
from tuner.packing.packed import Packed
from tuner.pytorch.switch import compressed, fp8_scales
from tuner.pytorch.switch.adapter import WeightAdapter
from tuner.pytorch.switch.obstacles import PLAIN
from tuner.runtime.checks import Weights

# The classes that transformers builds, and what each calls its scales.
_CLASSES = {
    "FP8Linear": "weight_scale_inv",
    "CompressedTensorsFP8Linear": "weight_scale",
    "FbgemmFp8Linear": "weight_scale",
}


def adapter_of(module: Any, will_be_widened: bool) -> "Fp8Adapter | str | None":
    """Returns the module's adapter, or why it can have none; None if it is not in FP8."""
    if getattr(module._parameters.get("weight"), "dtype", None) is not torch.float8_e4m3fn:
        return None
    kind = type(module)
    is_own = kind.__module__.startswith("transformers.") and "forward" not in vars(module)
    if is_own and kind.__name__ in _CLASSES:
        return Fp8Adapter(_CLASSES[kind.__name__])
    if compressed.is_plain_product(module) and module.quantization_scheme.weights.symmetric:
        # The library widens a weight to the type of its scales, so those must then keep theirs.
        return Fp8Adapter("weight_scale", converts=not will_be_widened)
    return "it is not a kind of FP8 layer that is known, or has a forward of its own"


def may_round_x(module: Any) -> bool:
    """Tells whether a plan may round x. FBGEMM's rounding clips outliers, and ours does not."""
    return not hasattr(module, "input_scale_ub") and compressed.may_round_x(module)


@dataclass(frozen=True)
class Fp8Adapter(WeightAdapter):
    name: str  # of the scales
    converts: bool = True  # the scales to fp32 at the switch, and not at each call

    def pack(self, module: Any) -> Packed:
        scales = module._parameters.get(self.name)
        if type(scales) not in PLAIN:
            raise InputError("its scales are sharded or computed")
        is_row = type(module).__name__ == "CompressedTensorsFP8Linear"
        check_together({"weight": module.weight, self.name: scales})
        return fp8.pack(module.weight, self.name, scales.t() if is_row else scales)

    def adopt(self, module: Any, packed: Packed) -> None:
        fp8_scales.hold(module, self.name, packed.scales.shape, self.converts)

    def held(self, module: Any) -> Weights | None:
        """Returns None if a library has since widened the weight."""
        weight = module._parameters.get("weight")
        weight = module.weight if weight is None else weight
        # A cast leaves a compressed weight without its scales.
        if weight.dtype is torch.float8_e4m3fn or compressed.is_compressed(module):
            return weight, fp8_scales.current(module, self.name), None
        if compressed.was_decompressed(module):
            return None
        # The module's own forward would drop the scales, which is wrong after a cast.
        raise InputError(f"an FP8 layer's weight has become {weight.dtype}; do not cast the model")
