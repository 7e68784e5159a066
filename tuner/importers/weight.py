"""A weight matrix of a model, as plain values."""

import re
from collections import Counter
from dataclasses import dataclass, field

from tuner.core.dtypes import DType
from tuner.core.epilogue import Activation, Epilogue
from tuner.core.model import WeightLayout
from tuner.core.problem import Problem
from tuner.importers.stored_formats import StoredFormat


@dataclass(frozen=True, kw_only=True)
class Weight:
    path: str  # of its module, or of a bare parameter: `model.layers.0.mlp.up_proj`
    in_features: int
    out_features: int
    layout: WeightLayout
    bias: bool
    dtype: DType = DType.FP16  # of its x
    experts: int = 1  # how many are stacked in one tensor
    groups: int = 1  # how many products of these sizes it holds, each for its own part of x
    top_k: int = 0  # if it stands for a whole experts layer, whose gate and up matrices it is
    heads: int | None = None  # the attention heads of the model that it is part of
    is_head: bool = False  # it gives the logits
    is_router: bool = False  # it chooses or weighs experts
    quantised: bool = False
    format: StoredFormat = StoredFormat()  # if it is quantised in one of ours
    gate: Activation | None = None  # fused into it
    gate_limit: float = 0
    remark: str = ""
    # What a quantisation block may know it by. These do not make it another kind of matrix.
    stored_as: str = field(default="", compare=False)  # its path in the checkpoint
    classes: tuple[str, ...] = field(default=(), compare=False)
    is_kept: bool = field(default=False, compare=False)  # its model's class keeps it in 16 bits
    section: str = field(default="", compare=False)  # of the config, such as `vision_config.`

    @property
    def is_tunable(self) -> bool:
        return not self.quantised or self.format.is_ours

    @property
    def epilogue(self) -> Epilogue:
        return Epilogue.of(self.bias, self.gate or Activation.IDENTITY)

    def problem(self, tokens: int = 1) -> Problem:
        """Experts and quantised weights have a row for each output once they are packed."""
        by_rows = self.layout == "out_in" or self.top_k or self.format.is_ours
        return Problem.of(
            *(self.out_features, tokens, self.in_features, "T" if by_rows else "N"),
            dtype=self.dtype,
            epilogue=self.epilogue,
            quantization=self.format.quantization,
            quantize_inputs=self.format.quantize_inputs,
            experts=self.experts if self.top_k else 0,
            top_k=self.top_k,
            gate_limit=self.gate_limit,
        )


def pattern(path: str) -> str:
    """Returns what the repeats of a layer have in common: `model.layers.*.mlp.up_proj`."""
    return re.sub(r"(?:^|(?<=\.)|(?<=expert_))\d+(?=\.)", "*", path)


def listed(paths: list[str], most: int = 8) -> str:
    """Words the paths for a note, with the repeats of a layer counted."""
    kinds = [f"{path} ({n})" if n > 1 else path for path, n in Counter(map(pattern, paths)).items()]
    more = f" and {len(kinds) - most} more" if len(kinds) > most else ""
    return ", ".join(kinds[:most]) + more
