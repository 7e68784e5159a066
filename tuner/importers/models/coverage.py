"""Says what share of a model's matrices a config covers, by their bytes in the checkpoint."""

import math

from tuner.core.dtypes import DType
from tuner.importers.weight import Weight

_ASSUMED_BITS = 8


def coverage(weights: list[Weight], left_out: set[str], unexplained: int, plain: DType) -> str:
    """`left_out` has paths of the weights, and `unexplained` counts the numbers in no product."""

    def bits(weight: Weight) -> float:
        count = weight.in_features * weight.out_features * weight.experts * weight.groups
        return count * ((weight.format.bits or _ASSUMED_BITS) if weight.quantised else width)

    width = 8 * plain.size
    missing = sum(bits(x) for x in weights if x.path in left_out) + unexplained * width
    covered = sum(bits(x) for x in weights if x.path not in left_out)
    # Rounding down keeps 100% for a config that lacks nothing.
    share = math.floor(1000 * covered / (covered + missing)) / 10
    text = f"The config covers {share:g}% of the bytes of the model's matrices"
    if any(x.quantised and not x.format.bits for x in weights):
        text += f", if the quantised weights of unstated width have {_ASSUMED_BITS} bits"
    return f"{text}."
