"""A weight matrix of a model, as plain values."""

import re
from collections import Counter
from dataclasses import dataclass, field

from tuner.core.dtypes import DType
from tuner.core.epilogue import Activation, Epilogue
from tuner.core.model import WeightLayout
from tuner.core.problem import Problem
from tuner.importers.shares import Cut, RowOrder, Run, Source
from tuner.importers.stored_formats import StoredFormat

_INDEX = re.compile(r"(?:^|(?<=\.)|(?<=expert_))\d+(?=\.)")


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
    total_experts: int = 0  # on all GPUs, if this one has only some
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
    # What sharding and packing need to know. Nor do these make it another kind.
    is_tower: bool = field(default=False, compare=False)  # it is not part of the text model
    is_tied: bool = field(default=False, compare=False)  # to an embedding
    is_fp32: bool = field(default=False, compare=False)  # as its tensors' headers show
    has_keys_as_values: bool = field(default=False, compare=False)  # its attention has no `v_proj`
    cut: Cut | None = field(default=None, compare=False)
    order: RowOrder = field(default=RowOrder.UNKNOWN, compare=False)
    shares: tuple[Source, ...] = field(default=(), compare=False)  # if it was cut, padded or fused
    alternates: bool = field(default=False, compare=False)  # its gate's and up rows take turns
    down: "Weight | None" = field(default=None, compare=False)  # an experts layer's second product

    @property
    def sources(self) -> tuple[Source, ...]:
        """The model's matrices that it is made of, and how GPUs share them."""
        rows, columns = Run.whole(self.groups * self.out_features), Run.whole(self.in_features)
        return self.shares or (Source(self.path, (rows,), columns),)

    @property
    def is_stack(self) -> bool:
        return self.experts > 1 or self.total_experts > 1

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
            total_experts=self.total_experts if self.top_k else 0,
            top_k=self.top_k,
            gate_limit=self.gate_limit,
        )


def pattern(path: str) -> str:
    """Returns what the repeats of a layer have in common: `model.layers.*.mlp.up_proj`."""
    return _INDEX.sub("*", path)


def indices(path: str) -> list[str]:
    """Returns what tells the repeats of a layer apart."""
    return _INDEX.findall(path)


def listed(paths: list[str], most: int = 8) -> str:
    """Words the paths for a note, with the repeats of a layer counted."""
    kinds = [f"{path} ({n})" if n > 1 else path for path, n in Counter(map(pattern, paths)).items()]
    more = f" and {len(kinds) - most} more" if len(kinds) > most else ""
    return ", ".join(kinds[:most]) + more
