"""Sorts a checkpoint's tensors by the matrix of the model that each belongs to."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from tuner.formats import FORMS
from tuner.formats.checkpoints import UNUSED
from tuner.importers.tensors.renaming import Renamed, Renamer
from tuner.importers.tensors.shards import Shards
from tuner.importers.weight import Weight

_PARTS = {"bias", *UNUSED, *(x for form in FORMS for x in (*form.needed, *form.optional))}
# A stack is a bare parameter, and so has its parts after an underscore: `down_proj_blocks`.
_STACKED = re.compile(r"(.*experts\.(?:gate_up|up|down)_proj)_(\w+)")
# Quantisers save each expert's matrices apart, even where transformers reads only stacks.
_EXPERT = re.compile(r"(.*?experts)(?:\.experts)?\.(\d+)\.(gate_proj|up_proj|down_proj|w[123])")
_SLOTS = {"gate_proj": 0, "w1": 0, "up_proj": 1, "w3": 1}
# These are for the KV cache, though they may lie in the layer that fills it.
_OF_THE_CACHE = re.compile(r"\.(q|k|v|kv|prob|output)_(scale|zero_point)$")
# The last only reorders rows inside each head, for another form of rotary embedding.
_FOLLOWED = {
    *(("MergeModulelist", 0), ("Concatenate", 0), ("Chunk", 0), ("Split", 0)),
    *(("Transpose", None), ("PermuteForRope", None)),
}


@dataclass
class StoredPiece:
    """A matrix as the checkpoint has it: a whole one, a part of its rows, or a whole stack."""

    stem: str
    tensors: dict[str, str] = field(default_factory=dict)  # by what `tuner.pack` calls each
    slot: int = 0  # which of so many equal parts of the model's rows it is
    slots: int = 1
    before: int = 0  # its rows that are another of the model's matrices
    after: int = 0
    is_stack: bool = False
    by_columns: bool = False  # its `weight` is [in, out]
    obstacle: str = ""  # a change that transformers makes to it, and that we cannot follow

    def shape_in(self, weight: Weight) -> tuple[int, int]:
        """Returns its outputs and inputs, or those of each expert in it."""
        own = weight.groups * weight.out_features // self.slots
        return self.before + own + self.after, weight.in_features


class Contents:
    """`pieces` is by a matrix's path, and then by its expert, or by None for all of them."""

    def __init__(self, shards: Shards, model: Any, weights: list[Weight]) -> None:
        self.shards, self._renamer = shards, Renamer(model)
        self.state, self._weights = self._renamer.state, {x.path: x for x in weights}
        self.pieces: dict[str, dict[int | None, dict[str, StoredPiece]]] = defaultdict(dict)
        self.others: dict[str, Renamed] = {}  # such as norms and embeddings
        self.extra: list[str] = []  # the model has no place for these
        for name in shards.headers:
            self._add(name)
        self._tie()

    def _add(self, name: str) -> None:
        stem, _, part = name.rpartition(".")
        # Most of a mixture's tensors are scales, which no model has under their own names.
        own = Renamed() if part in _PARTS - {"weight", "bias", "scale"} else self._renamed(name)
        if stacked := _STACKED.fullmatch(name):
            stem, part = stacked[1], re.sub("^scale_inv", "weight_scale_inv", stacked[2])
        elif self._matrices(own):
            stem, part = name.removesuffix(".weight"), "weight"
        elif name.endswith("in_proj_bias"):
            stem, part = name.replace("_bias", "_weight"), "bias"
        if _OF_THE_CACHE.search(name):
            self.others[name] = own
            return
        matrix, expert = self._matrix_at(stem)
        is_part = not own.names or part == "weight" or self._is_bias(own, matrix)
        if is_part and (weights := self._matrices(matrix)):
            self._add_part(weights, matrix, expert, stem, {part: name})
        elif own.names or (own := self._renamed(name)).names or matrix.names:
            self.others[name] = own
        else:
            self.extra.append(name)

    def _matrix_at(self, stem: str) -> tuple[Renamed, int | None]:
        found = self._renamed(f"{stem}.weight")
        if any(type(x).__name__ == "MergeModulelist" for x in found.operations):
            return found, int(re.findall(r"\d+(?=\.)", stem)[-1])
        if found.names or not (apart := _EXPERT.fullmatch(stem)):
            return found if found.names else self._renamed(stem), None
        parent, expert, last = apart.groups()
        if last in _SLOTS and (both := self._renamed(f"{parent}.gate_up_proj")).names:
            return Renamed(both.names, _SLOTS[last], 2), int(expert)
        stack = self._renamed(f"{parent}.{'up_proj' if last in _SLOTS else 'down_proj'}")
        return Renamed(stack.names), int(expert)

    def _add_part(
        self,
        weights: list[Weight],
        how: Renamed,
        expert: int | None,
        stem: str,
        new: dict[str, str],
    ) -> None:
        rows = [x.groups * x.out_features for x in weights]
        for index, weight in enumerate(weights):
            pieces = self.pieces[weight.path].setdefault(expert, {})
            if stem not in pieces:
                around = sum(rows[:index]), sum(rows[index + 1 :])
                pieces[stem] = piece = StoredPiece(stem, {}, how.slot, how.slots, *around)
                piece.is_stack = weight.experts > 1 and expert is None
                piece.obstacle = _obstacle(how, weight, len(weights))
            pieces[stem].tensors |= new
            if "weight" in new and expert is None:
                is_flipped = self._is_transposed(how, new["weight"])
                pieces[stem].by_columns = (weight.layout == "in_out") != is_flipped

    def _is_transposed(self, how: Renamed, name: str) -> bool:
        differs = self.shards.headers[name].shape != self.state[how.names[0]].shape
        transposes = (x for x in how.operations if type(x).__name__ == "Transpose")
        return any(differs or not x.check_dims for x in transposes)

    def _tie(self) -> None:
        """A checkpoint has tied tensors once, under the name of either."""
        others = {id(self.state[x]): name for name, own in self.others.items() for x in own.names}
        for path, weight in self._weights.items():
            if weight.is_head or weight.is_tied:
                pieces = self.pieces[path].setdefault(None, {})
                piece = next(iter(pieces.values()), StoredPiece(weight.stored_as))
                for part in ("weight", "bias"):
                    has_own = part in piece.tensors or (part == "weight" and len(piece.tensors) > 1)
                    name = others.get(id(self.state.get(f"{path}.{part}")))
                    if name and not has_own:
                        piece.tensors[part] = name
                pieces[piece.stem] = piece
                if weight.is_tied and id(self.state[f"{path}.weight"]) not in others:
                    self._add_embedding(path, piece)

    def _add_embedding(self, head: str, piece: StoredPiece) -> None:
        name = piece.tensors.get("weight")
        if name and self.shards.headers[name].is_wide_float:
            self.others[name] = Renamed((f"{head}.weight",))

    def _renamed(self, name: str) -> Renamed:
        return self._renamer.renamed(name)

    def _matrices(self, found: Renamed) -> list[Weight]:
        paths = (x.removesuffix(".weight") for x in found.names)
        return [self._weights[x] for x in paths if x in self._weights]

    def _is_bias(self, own: Renamed, matrix: Renamed) -> bool:
        """A router's `bias` may be a correction to its choice, and no part of its product."""
        return own.names[0].endswith("bias") and any(x.bias for x in self._matrices(matrix))


def _obstacle(how: Renamed, weight: Weight, targets: int) -> str:
    for operation in how.operations:
        name, axis = type(operation).__name__, getattr(operation, "dim", None)
        # The rows of a stack are its second axis.
        is_by_rows = name != "MergeModulelist" and axis is not None and weight.experts > 1
        is_sideways = axis is not None and weight.layout == "in_out"
        if is_sideways or (name, axis - 1 if axis and is_by_rows else axis) not in _FOLLOWED:
            return name
    return "a rule with several sources and targets" if targets > 1 and how.slots > 1 else ""
