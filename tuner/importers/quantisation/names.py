"""The names by which a quantisation block may know each matrix.

Quantisers write the checkpoint's names, transformers' or vLLM's. In a name, `*` stands for the
number of an expert.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from tuner.core.siblings import SIBLINGS
from tuner.importers.weight import Weight

# These are classes of our own making, by which a reader selects matrices.
HEAD, KEPT = "the head", "kept in 16 bits"
# The matrices that vLLM joins, and its name for them together.
_FUSED = (
    *SIBLINGS.items(),
    (("q_a_proj", "kv_a_proj_with_mqa"), "fused_qkv_a_proj"),
    (("wq_a", "wkv"), "fused_wqa_wkv"),
    (("wkv", "wgate"), "fused_wkv_wgate"),
)
_UP_BESIDE = {names[0]: names[1] for names in SIBLINGS if len(names) == 2}
# Releases of transformers have put the language model under each of these.
_TEXT_ROOT = re.compile(r"(model\.)?language_model\.(model\.)?")
_TEXT_ROOTS = "model.language_model.", "language_model.model.", "language_model.", "model.", ""


@dataclass(eq=False)
class StoredMatrix:
    """A matrix as a checkpoint stores it, or that matrix of every expert in a stack."""

    weight: Weight
    stored: str
    names: set[str]
    joint_names: set[str] = field(default_factory=set)  # of a fused layer or a stack that has it

    @property
    def classes(self) -> tuple[str, ...]:
        own = {HEAD: self.weight.is_head, KEPT: self.weight.is_kept}
        return *self.weight.classes, *(name for name, has in own.items() if has)

    @property
    def every_expert(self) -> int:
        """A set of experts is a number with a bit for each."""
        return (1 << self.weight.experts) - 1


def matrices_of(weights: list[Weight]) -> list[StoredMatrix]:
    matrices = [x for weight in weights for x in _stored_apart(weight)]
    by_name = {name: x for x in matrices for name in x.names if "*" not in name}
    for name in by_name:
        parent, _, last = name.rpartition(".")
        for siblings, union in (x for x in _FUSED if x[0][0] == last):
            if all(f"{parent}.{x}" in by_name for x in siblings):
                for sibling in siblings:
                    by_name[f"{parent}.{sibling}"].joint_names.add(f"{parent}.{union}")
    return matrices


def spellings(path: str) -> set[str]:
    """A block may have been written under another root, or for the language model alone."""
    if root := _TEXT_ROOT.match(path):
        return {x + path[root.end() :] for x in _TEXT_ROOTS}
    return {path, path.removeprefix("model.")}


def _stored_apart(weight: Weight) -> Iterator[StoredMatrix]:
    parent, _, last = weight.path.rpartition(".")
    stored_parent, _, stored_last = weight.stored_as.rpartition(".")
    parents = {parent, stored_parent.removesuffix(".*")}
    if weight.is_head:  # it lies outside the roots, so a pattern for those must not reach it
        yield StoredMatrix(weight, weight.stored_as, {weight.path, weight.stored_as, last})
        return
    if weight.experts == 1:
        yield StoredMatrix(weight, weight.stored_as, _paths(parents, {last, stored_last}))
        return
    # A stack was quantised expert by expert, with each gate apart from its up matrix.
    halves = [(last, stored_last)]
    if last == "gate_up_proj":
        gate = stored_last if stored_last in _UP_BESIDE else "gate_proj"
        halves = [("gate_proj", gate), ("up_proj", _UP_BESIDE[gate])]
    stack = _paths(parents, {last, ""})
    for own, stored in halves:
        name = f"{stored_parent}.{stored}" if "*" in stored_parent else weight.stored_as
        yield StoredMatrix(weight, name, _paths(parents, {f"*.{own}", f"*.{stored}"}), {*stack})


def _paths(parents: set[str], ends: set[str]) -> set[str]:
    return {
        x for parent in parents for end in ends for x in spellings(f"{parent}.{end}".strip("."))
    }
